// Eight floats, with the members that plain.h explains.
#pragma once

#include <immintrin.h>

#include "simd/floats/plain.h"

SPLITV_BEGIN_TARGET("avx2,fma,f16c")
namespace splitv::simd {

struct Avx2 {
  static constexpr std::size_t kLanes = 8;
  using Vector = __m256;
  using Narrower = Plain<4>;

  static Vector Repeat(float value) { return _mm256_set1_ps(value); }
  static Vector Load(const float* from) { return _mm256_loadu_ps(from); }
  static Vector Load(const Float16* from) {
    return _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
  }
  static Vector Load(const std::uint8_t* from) {
    return _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadu_si64(from)));
  }
  static Vector Load(const std::int8_t* from) {
    return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_loadu_si64(from)));
  }
  static void Store(float* to, Vector value) { _mm256_storeu_ps(to, value); }
  // In parts, since AMD's masked store is slow.
  static SPLITV_INLINE void StoreFirst(float* to, Vector value, std::size_t count) {
    if (count == kLanes) {
      Store(to, value);
      return;
    }
    __m128 rest = _mm256_castps256_ps128(value);
    if ((count & 4) != 0) {
      _mm_storeu_ps(to, rest);
      rest = _mm256_extractf128_ps(value, 1);
    }
    if ((count & 2) != 0) {
      _mm_storeu_si64(to + (count & 4), _mm_castps_si128(rest));
      rest = _mm_movehl_ps(rest, rest);
    }
    if ((count & 1) != 0) _mm_store_ss(to + count - 1, rest);
  }

  static Vector Add(Vector a, Vector b) { return _mm256_add_ps(a, b); }
  static Vector Sub(Vector a, Vector b) { return _mm256_sub_ps(a, b); }
  static Vector Mul(Vector a, Vector b) { return _mm256_mul_ps(a, b); }
  static Vector Div(Vector a, Vector b) { return _mm256_div_ps(a, b); }
  static Vector MulAdd(Vector a, Vector b, Vector c) { return _mm256_fmadd_ps(a, b, c); }
  static float Sum(Vector value) {
    const __m128 four = _mm_add_ps(_mm256_castps256_ps128(value), _mm256_extractf128_ps(value, 1));
    const __m128 two = _mm_add_ps(four, _mm_movehl_ps(four, four));
    return _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)));
  }
  static Vector Max(Vector a, Vector b) { return _mm256_max_ps(a, b); }
  static Vector Min(Vector a, Vector b) { return _mm256_min_ps(a, b); }
  static Vector IfNegative(Vector test, Vector a, Vector b) {
    return _mm256_blendv_ps(b, a, _mm256_cmp_ps(test, Repeat(0), _CMP_LT_OQ));
  }
  static Vector ShiftToExponent(Vector value) {
    return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_castps_si256(value), 23));
  }
};

}  // namespace splitv::simd
SPLITV_END_TARGET
