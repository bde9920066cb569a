// Four floats, with the members that plain.h explains.
#pragma once

#include <arm_neon.h>

#include "simd/floats/plain.h"

namespace splitv::simd {

struct Neon {
  static constexpr std::size_t kLanes = 4;
  using Vector = float32x4_t;
  using Narrower = Plain<1>;

  static Vector Repeat(float value) { return vdupq_n_f32(value); }
  static Vector Load(const float* from) { return vld1q_f32(from); }
  static Vector Load(const Float16* from) {
    return vcvt_f32_f16(
        vreinterpret_f16_u16(vld1_u16(reinterpret_cast<const std::uint16_t*>(from))));
  }
  static Vector Load(const std::uint8_t* from) {
    return vcvtq_f32_u32(vmovl_u16(vget_low_u16(vmovl_u8(FourBytes(from)))));
  }
  static Vector Load(const std::int8_t* from) {
    return vcvtq_f32_s32(vmovl_s16(vget_low_s16(vmovl_s8(vreinterpret_s8_u8(FourBytes(from))))));
  }
  static void Store(float* to, Vector value) { vst1q_f32(to, value); }
  static SPLITV_INLINE void StoreFirst(float* to, Vector value, std::size_t count) {
    if (count == kLanes) {
      Store(to, value);
      return;
    }
    vst1q_lane_f32(to, value, 0);
    if (count > 1) vst1q_lane_f32(to + 1, value, 1);
    if (count > 2) vst1q_lane_f32(to + 2, value, 2);
  }

  static Vector Add(Vector a, Vector b) { return vaddq_f32(a, b); }
  static Vector Sub(Vector a, Vector b) { return vsubq_f32(a, b); }
  static Vector Mul(Vector a, Vector b) { return vmulq_f32(a, b); }
  static Vector Div(Vector a, Vector b) { return vdivq_f32(a, b); }
  static Vector MulAdd(Vector a, Vector b, Vector c) { return vfmaq_f32(c, a, b); }
  static float Sum(Vector value) { return vaddvq_f32(value); }
  static Vector Max(Vector a, Vector b) { return vmaxq_f32(a, b); }
  static Vector Min(Vector a, Vector b) { return vminq_f32(a, b); }
  static Vector IfNegative(Vector test, Vector a, Vector b) {
    return vbslq_f32(vcltq_f32(test, Repeat(0)), a, b);
  }
  static Vector ShiftToExponent(Vector value) {
    return vreinterpretq_f32_u32(vshlq_n_u32(vreinterpretq_u32_f32(value), 23));
  }

 private:
  static uint8x8_t FourBytes(const void* from) {
    std::uint32_t bytes = 0;
    std::memcpy(&bytes, from, sizeof(bytes));
    return vreinterpret_u8_u32(vdup_n_u32(bytes));
  }
};

}  // namespace splitv::simd
