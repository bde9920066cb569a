// Vectors of floats in plain C++. The other files here offer the same for one instruction set.
// `Narrower` names the next smaller vector, for data that does not fill this one.
#pragma once

#include "simd/compiler.h"

namespace splitv::simd {

struct Float16 {
  std::uint16_t bits;
};

template <class To, class From>
SPLITV_INLINE To BitCast(From from) {
  To to;
  std::memcpy(&to, &from, sizeof(to));
  return to;
}

template <class Element>
SPLITV_INLINE float ToFloat(Element value) {
  return static_cast<float>(value);
}

SPLITV_INLINE float ToFloat(Float16 value) {
  const std::uint32_t sign = (value.bits & 0x8000U) << 16;
  const std::uint32_t rest = (value.bits & 0x7FFFU) << 13;
  if (rest >= 0x0F800000U) return BitCast<float>(sign | rest | 0x7F800000U);  // infinite, or NaN
  if (rest >= 0x00800000U) return BitCast<float>(sign | (rest + 0x38000000U));
  // Subnormal. No step may be a subnormal float, which a session can be set to flush.
  const float size = static_cast<float>(value.bits & 0x3FFU) * 0x1p-24F;
  return sign != 0 ? -size : size;
}

template <std::size_t kCount>
struct Plain {
  static constexpr std::size_t kLanes = kCount;
  using Vector = std::array<float, kLanes>;
  using Narrower = Plain<1>;

  template <class Lane>
  static SPLITV_INLINE Vector Each(const Lane& lane) {
    Vector result;
    for (std::size_t i = 0; i < kLanes; ++i) result[i] = lane(i);
    return result;
  }

  static SPLITV_INLINE Vector Repeat(float value) {
    return Each([=](std::size_t) { return value; });
  }
  template <class Element>
  static SPLITV_INLINE Vector Load(const Element* from) {
    return Each([=](std::size_t i) { return ToFloat(from[i]); });
  }
  static SPLITV_INLINE void Store(float* to, Vector value) {
    std::memcpy(to, value.data(), sizeof(value));
  }
  // For 1 to kLanes lanes.
  static SPLITV_INLINE void StoreFirst(float* to, Vector value, std::size_t count) {
    for (std::size_t i = 0; i < kLanes; ++i) {
      if (i < count) to[i] = value[i];
    }
  }

  static SPLITV_INLINE Vector Add(Vector a, Vector b) {
    return Each([&](std::size_t i) { return a[i] + b[i]; });
  }
  static SPLITV_INLINE Vector Sub(Vector a, Vector b) {
    return Each([&](std::size_t i) { return a[i] - b[i]; });
  }
  static SPLITV_INLINE Vector Mul(Vector a, Vector b) {
    return Each([&](std::size_t i) { return a[i] * b[i]; });
  }
  static SPLITV_INLINE Vector Div(Vector a, Vector b) {
    return Each([&](std::size_t i) { return a[i] / b[i]; });
  }
  static SPLITV_INLINE Vector MulAdd(Vector a, Vector b, Vector c) { return Add(Mul(a, b), c); }
  static SPLITV_INLINE float Sum(Vector value) {
    float sum = 0;
    for (const float lane : value) sum += lane;
    return sum;
  }
  // These two keep a NaN in `b`.
  static SPLITV_INLINE Vector Max(Vector a, Vector b) {
    return Each([&](std::size_t i) { return a[i] > b[i] ? a[i] : b[i]; });
  }
  static SPLITV_INLINE Vector Min(Vector a, Vector b) {
    return Each([&](std::size_t i) { return a[i] < b[i] ? a[i] : b[i]; });
  }
  static SPLITV_INLINE Vector IfNegative(Vector test, Vector a, Vector b) {
    return Each([&](std::size_t i) { return test[i] < 0 ? a[i] : b[i]; });
  }
  // Makes the lowest bits of each lane its exponent.
  static SPLITV_INLINE Vector ShiftToExponent(Vector value) {
    return Each(
        [&](std::size_t i) { return BitCast<float>(BitCast<std::uint32_t>(value[i]) << 23); });
  }
};

}  // namespace splitv::simd
