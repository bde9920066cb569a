#include "split/cpu/isa.h"

#ifdef SPLITV_X86
#include <immintrin.h>

#include "simd/compiler.h"

SPLITV_BEGIN_TARGET("avx2")
#include "split/cpu/kernels/permute.h"
#include "split/cpu/kernels/runs.h"
#include "split/cpu/kernels/transpose.h"

namespace splitv::cpu {
namespace {

struct Avx2 {
  using Vector = __m256i;
  static constexpr std::size_t kBytes = 32;
  static constexpr std::size_t kLane = kWindow;

  static Vector Load(const void* from) {
    return _mm256_loadu_si256(static_cast<const Vector*>(from));
  }
  static void Store(void* to, Vector value) {
    _mm256_storeu_si256(static_cast<Vector*>(to), value);
  }
  static void Stream(void* to, Vector value) {
    _mm256_stream_si256(static_cast<Vector*>(to), value);
  }
  static void Fence() { _mm_sfence(); }

  static Vector LoadPattern(const void* from) { return RepeatWindow(from); }
  static Vector LoadLanes(const std::byte* from, std::size_t stride) {
    return LoadWindows(from, stride);
  }
  static void StoreLanes(std::byte* to, std::size_t stride, Vector value) {
    _mm_storeu_si128(reinterpret_cast<__m128i*>(to), _mm256_castsi256_si128(value));
    _mm_storeu_si128(reinterpret_cast<__m128i*>(to + stride), _mm256_extracti128_si256(value, 1));
  }
  static Vector Add(Vector bytes, std::size_t value) {
    return _mm256_add_epi8(bytes, _mm256_set1_epi8(static_cast<char>(value)));
  }

  static Vector Lookup(Vector source, Vector positions) { return Shuffle(source, positions); }
  template <std::size_t kSources>
  static Vector Lookup(const Vector (&sources)[kSources], Vector positions) {
    Vector result = _mm256_setzero_si256();
    SPLITV_UNROLL
    for (std::size_t s = 0; s < kSources; ++s) {
      // Saturation sets the top bit of a position outside this source, which then picks a zero.
      const Vector within =
          _mm256_adds_epu8(Add(positions, 0 - (s * kLane)), _mm256_set1_epi8(0x70));
      result = _mm256_or_si256(result, Shuffle(sources[s], within));
    }
    return result;
  }

  static __m128i LoadWindow(const void* from) {
    return _mm_loadu_si128(static_cast<const __m128i*>(from));
  }
  static Vector RepeatWindow(const void* from) {
    return _mm256_broadcastsi128_si256(LoadWindow(from));
  }
  static Vector LoadWindows(const std::byte* from, std::size_t stride) {
    return _mm256_inserti128_si256(_mm256_castsi128_si256(LoadWindow(from)),
                                   LoadWindow(from + stride), 1);
  }
  static Vector Shuffle(Vector value, Vector positions) {
    return _mm256_shuffle_epi8(value, positions);
  }

  template <std::size_t kSlot>
  static Vector ZipLow(Vector a, Vector b) {
    if constexpr (kSlot == 1) return _mm256_unpacklo_epi8(a, b);
    if constexpr (kSlot == 2) return _mm256_unpacklo_epi16(a, b);
    if constexpr (kSlot == 4) return _mm256_unpacklo_epi32(a, b);
    if constexpr (kSlot == 8) return _mm256_unpacklo_epi64(a, b);
  }
  template <std::size_t kSlot>
  static Vector ZipHigh(Vector a, Vector b) {
    if constexpr (kSlot == 1) return _mm256_unpackhi_epi8(a, b);
    if constexpr (kSlot == 2) return _mm256_unpackhi_epi16(a, b);
    if constexpr (kSlot == 4) return _mm256_unpackhi_epi32(a, b);
    if constexpr (kSlot == 8) return _mm256_unpackhi_epi64(a, b);
  }
};

}  // namespace

const Kernels kAvx2Kernels{Avx2::kLane,
                           ChooseMove<Avx2>,
                           ChoosePermute<Avx2>,
                           ChooseTranspose<Avx2>,
                           CopyThroughCache<Avx2>,
                           DealRows<Avx2>,
                           CopyPastCache<Avx2>,
                           Avx2::Fence};

}  // namespace splitv::cpu
SPLITV_END_TARGET
#endif
