#include "split/cpu/isa.h"

#ifdef SPLITV_X86
#include <immintrin.h>

#include "simd/compiler.h"

SPLITV_BEGIN_TARGET("avx2,avx512f,avx512bw,avx512vl,avx512vbmi")
#include "split/cpu/kernels/permute.h"
#include "split/cpu/kernels/runs.h"
#include "split/cpu/kernels/transpose.h"

namespace splitv::cpu {
namespace {

struct Avx512 {
  using Vector = __m512i;
  static constexpr std::size_t kBytes = 64;
  static constexpr std::size_t kLane = 64;

  static Vector Load(const void* from) { return _mm512_loadu_si512(from); }
  static void Store(void* to, Vector value) { _mm512_storeu_si512(to, value); }
  static void Stream(void* to, Vector value) {
    _mm512_stream_si512(static_cast<Vector*>(to), value);
  }
  static void Fence() { _mm_sfence(); }

  static Vector LoadPattern(const void* from) { return Load(from); }
  static Vector LoadLanes(const std::byte* from, std::size_t /*stride*/) { return Load(from); }
  static void StoreLanes(std::byte* to, std::size_t /*stride*/, Vector value) { Store(to, value); }
  static Vector Add(Vector bytes, std::size_t value) {
    return _mm512_add_epi8(bytes, _mm512_set1_epi8(static_cast<char>(value)));
  }

  static Vector Lookup(Vector source, Vector positions) {
    return _mm512_permutexvar_epi8(positions, source);
  }
  template <std::size_t kSources>
  static Vector Lookup(const Vector (&sources)[kSources], Vector positions) {
    const Vector low = _mm512_permutex2var_epi8(sources[0], positions, sources[1]);
    if constexpr (kSources == 2) {
      return low;
    } else if constexpr (kSources == 3) {
      return _mm512_mask_permutexvar_epi8(low, _mm512_movepi8_mask(positions), positions,
                                          sources[2]);
    } else {
      return _mm512_mask_blend_epi8(_mm512_movepi8_mask(positions), low,
                                    _mm512_permutex2var_epi8(sources[2], positions, sources[3]));
    }
  }

  static __m128i LoadWindow(const void* from) {
    return _mm_loadu_si128(static_cast<const __m128i*>(from));
  }
  static Vector RepeatWindow(const void* from) { return _mm512_broadcast_i32x4(LoadWindow(from)); }
  static Vector LoadWindows(const std::byte* from, std::size_t stride) {
    Vector value = _mm512_castsi128_si512(LoadWindow(from));
    value = _mm512_inserti32x4(value, LoadWindow(from + stride), 1);
    value = _mm512_inserti32x4(value, LoadWindow(from + (2 * stride)), 2);
    return _mm512_inserti32x4(value, LoadWindow(from + (3 * stride)), 3);
  }
  static Vector Shuffle(Vector value, Vector positions) {
    return _mm512_shuffle_epi8(value, positions);
  }

  template <std::size_t kSlot>
  static Vector ZipLow(Vector a, Vector b) {
    if constexpr (kSlot == 1) return _mm512_unpacklo_epi8(a, b);
    if constexpr (kSlot == 2) return _mm512_unpacklo_epi16(a, b);
    if constexpr (kSlot == 4) return _mm512_unpacklo_epi32(a, b);
    if constexpr (kSlot == 8) return _mm512_unpacklo_epi64(a, b);
  }
  template <std::size_t kSlot>
  static Vector ZipHigh(Vector a, Vector b) {
    if constexpr (kSlot == 1) return _mm512_unpackhi_epi8(a, b);
    if constexpr (kSlot == 2) return _mm512_unpackhi_epi16(a, b);
    if constexpr (kSlot == 4) return _mm512_unpackhi_epi32(a, b);
    if constexpr (kSlot == 8) return _mm512_unpackhi_epi64(a, b);
  }
};

}  // namespace

const Kernels kAvx512Kernels{Avx512::kLane,
                             ChooseMove<Avx512>,
                             ChoosePermute<Avx512>,
                             ChooseTranspose<Avx512>,
                             CopyThroughCache<Avx512>,
                             DealRows<Avx512>,
                             CopyPastCache<Avx512>,
                             Avx512::Fence};

}  // namespace splitv::cpu
SPLITV_END_TARGET
#endif
