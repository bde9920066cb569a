#include "split/cpu/isa.h"

#ifdef SPLITV_NEON
#include <arm_neon.h>

#include "split/cpu/kernels/permute.h"
#include "split/cpu/kernels/runs.h"
#include "split/cpu/kernels/transpose.h"

namespace splitv::cpu {
namespace {

struct Neon {
  using Vector = uint8x16_t;
  static constexpr std::size_t kBytes = 16;
  static constexpr std::size_t kLane = kBytes;

  static Vector Load(const void* from) { return vld1q_u8(static_cast<const std::uint8_t*>(from)); }
  static void Store(void* to, Vector value) { vst1q_u8(static_cast<std::uint8_t*>(to), value); }

  static Vector LoadPattern(const void* from) { return Load(from); }
  static Vector LoadLanes(const std::byte* from, std::size_t /*stride*/) { return Load(from); }
  static void StoreLanes(std::byte* to, std::size_t /*stride*/, Vector value) { Store(to, value); }
  static Vector Add(Vector bytes, std::size_t value) {
    return vaddq_u8(bytes, vdupq_n_u8(static_cast<std::uint8_t>(value)));
  }

  static Vector Lookup(Vector source, Vector positions) { return vqtbl1q_u8(source, positions); }
  template <std::size_t kSources>
  static Vector Lookup(const Vector (&sources)[kSources], Vector positions) {
    if constexpr (kSources == 2) {
      const uint8x16x2_t table{{sources[0], sources[1]}};
      return vqtbl2q_u8(table, positions);
    } else if constexpr (kSources == 3) {
      const uint8x16x3_t table{{sources[0], sources[1], sources[2]}};
      return vqtbl3q_u8(table, positions);
    } else {
      const uint8x16x4_t table{{sources[0], sources[1], sources[2], sources[3]}};
      return vqtbl4q_u8(table, positions);
    }
  }

  static Vector RepeatWindow(const void* from) { return Load(from); }
  static Vector LoadWindows(const std::byte* from, std::size_t /*stride*/) { return Load(from); }
  static Vector Shuffle(Vector value, Vector positions) { return Lookup(value, positions); }

  template <std::size_t kSlot>
  static Vector ZipLow(Vector a, Vector b) {
    if constexpr (kSlot == 1) return vzip1q_u8(a, b);
    if constexpr (kSlot == 2)
      return vreinterpretq_u8_u16(vzip1q_u16(vreinterpretq_u16_u8(a), vreinterpretq_u16_u8(b)));
    if constexpr (kSlot == 4)
      return vreinterpretq_u8_u32(vzip1q_u32(vreinterpretq_u32_u8(a), vreinterpretq_u32_u8(b)));
    if constexpr (kSlot == 8) return vcombine_u8(vget_low_u8(a), vget_low_u8(b));
  }
  template <std::size_t kSlot>
  static Vector ZipHigh(Vector a, Vector b) {
    if constexpr (kSlot == 1) return vzip2q_u8(a, b);
    if constexpr (kSlot == 2)
      return vreinterpretq_u8_u16(vzip2q_u16(vreinterpretq_u16_u8(a), vreinterpretq_u16_u8(b)));
    if constexpr (kSlot == 4)
      return vreinterpretq_u8_u32(vzip2q_u32(vreinterpretq_u32_u8(a), vreinterpretq_u32_u8(b)));
    if constexpr (kSlot == 8) return vcombine_u8(vget_high_u8(a), vget_high_u8(b));
  }
};

}  // namespace

// NEON's intrinsics have no store that passes the cache.
const Kernels kNeonKernels{Neon::kLane,
                           ChooseMove<Neon>,
                           ChoosePermute<Neon>,
                           ChooseTranspose<Neon>,
                           CopyThroughCache<Neon>,
                           DealRows<Neon>,
                           nullptr,
                           nullptr};

}  // namespace splitv::cpu
#endif
