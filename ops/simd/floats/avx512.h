// Sixteen floats, with the members that plain.h explains.
#pragma once

#include "simd/floats/avx2.h"

SPLITV_BEGIN_TARGET("avx2,fma,f16c,avx512f,avx512bw,avx512vl")
namespace splitv::simd {

struct Avx512 {
  static constexpr std::size_t kLanes = 16;
  using Vector = __m512;

  struct Narrower : Avx2 {
    static void StoreFirst(float* to, Vector value, std::size_t count) {
      _mm256_mask_storeu_ps(to, static_cast<__mmask8>((1U << count) - 1), value);
    }
  };

  static Vector Repeat(float value) { return _mm512_set1_ps(value); }
  static Vector Load(const float* from) { return _mm512_loadu_ps(from); }
  static void Store(float* to, Vector value) { _mm512_storeu_ps(to, value); }
  static void StoreFirst(float* to, Vector value, std::size_t count) {
    _mm512_mask_storeu_ps(to, static_cast<__mmask16>((1U << count) - 1), value);
  }

  static Vector Add(Vector a, Vector b) { return _mm512_add_ps(a, b); }
  static Vector Sub(Vector a, Vector b) { return _mm512_sub_ps(a, b); }
  static Vector Mul(Vector a, Vector b) { return _mm512_mul_ps(a, b); }
  static Vector Div(Vector a, Vector b) { return _mm512_div_ps(a, b); }
  static Vector MulAdd(Vector a, Vector b, Vector c) { return _mm512_fmadd_ps(a, b, c); }
  static Vector Max(Vector a, Vector b) { return _mm512_max_ps(a, b); }
  static Vector Min(Vector a, Vector b) { return _mm512_min_ps(a, b); }
  static Vector IfNegative(Vector test, Vector a, Vector b) {
    return _mm512_mask_blend_ps(_mm512_cmp_ps_mask(test, Repeat(0), _CMP_LT_OQ), b, a);
  }
  static Vector ShiftToExponent(Vector value) {
    return _mm512_castsi512_ps(_mm512_slli_epi32(_mm512_castps_si512(value), 23));
  }
};

}  // namespace splitv::simd
SPLITV_END_TARGET
