// Activations of vectors, good to a few parts in 10^7. Each keeps a NaN.
#pragma once

#include "matmul/cpu/panel.h"
#include "simd/compiler.h"

namespace splitv::matmul {

template <class V>
class Activations {
 public:
  static void Apply(Activation activation, float alpha, float* values, std::size_t count) {
    if (activation == Activation::kSigmoid) Map<Sigmoid>(alpha, values, count);
    if (activation == Activation::kTanh) Map<Tanh>(alpha, values, count);
    if (activation == Activation::kLeakyRelu) Map<LeakyRelu>(alpha, values, count);
    if (activation == Activation::kGelu) Map<Gelu>(alpha, values, count);
    if (activation == Activation::kGeluTanh) Map<GeluTanh>(alpha, values, count);
    if (activation == Activation::kSilu) Map<Silu>(alpha, values, count);
  }

 private:
  using Vector = typename V::Vector;

  template <Vector (*kFunction)(Vector, float)>
  static void Map(float alpha, float* values, std::size_t count) {
    for (; count >= V::kLanes; count -= V::kLanes, values += V::kLanes) {
      V::Store(values, kFunction(V::Load(values), alpha));
    }
    if (count == 0) return;
    float rest[V::kLanes] = {};
    std::memcpy(rest, values, count * sizeof(float));
    V::StoreFirst(values, kFunction(V::Load(rest), alpha), count);
  }

  // The highest power's coefficient comes first.
  template <class... Rest>
  static SPLITV_INLINE Vector Polynomial(Vector x, float first, Rest... rest) {
    Vector sum = V::Repeat(first);
    ((sum = V::MulAdd(sum, x, V::Repeat(rest))), ...);
    return sum;
  }

  static SPLITV_INLINE Vector Times(float factor, Vector x) { return V::Mul(V::Repeat(factor), x); }

  static SPLITV_INLINE Vector Clamp(Vector x, float least, float most) {
    return V::Min(V::Repeat(most), V::Max(V::Repeat(least), x));
  }

  // Returns f, and sets a power of two, such that e^x = power * (1 + f). For x in [-88, 89], at
  // whose ends the power is zero and infinite.
  static SPLITV_INLINE Vector SplitExp(Vector x, Vector& power) {
    // Adding this rounds to an integer, and leaves it in the lowest bits as a biased exponent.
    const Vector rounder = V::Repeat(0x1.8p23F + 127);
    const Vector shifted = V::MulAdd(x, V::Repeat(1.44269504F), rounder);
    const Vector n = V::Sub(shifted, rounder);
    power = V::ShiftToExponent(shifted);
    // ln 2 in two parts, of which the first multiplies exactly.
    const Vector r =
        V::MulAdd(n, V::Repeat(2.12194440e-4F), V::MulAdd(n, V::Repeat(-0.693359375F), x));
    return V::Mul(r, Polynomial(r, 1.F / 720, 1.F / 120, 1.F / 24, 1.F / 6, 0.5F, 1.F));
  }

  static SPLITV_INLINE Vector Exp(Vector x) {
    Vector power;
    const Vector fraction = SplitExp(Clamp(x, -88, 89), power);
    return V::Mul(power, V::Add(fraction, V::Repeat(1)));
  }

  static SPLITV_INLINE Vector OverOnePlusExp(Vector numerator, Vector exponent) {
    return V::Div(numerator, V::Add(V::Repeat(1), Exp(exponent)));
  }

  static Vector Sigmoid(Vector x, float /*alpha*/) {
    return OverOnePlusExp(V::Repeat(1), Times(-1, x));
  }

  static Vector Silu(Vector x, float /*alpha*/) { return OverOnePlusExp(x, Times(-1, x)); }

  // From e^2x - 1, which keeps its precision near zero.
  static Vector Tanh(Vector x, float /*alpha*/) {
    Vector power;
    const Vector fraction = SplitExp(Clamp(V::Add(x, x), -20, 20), power);
    const Vector less_one = V::MulAdd(power, fraction, V::Sub(power, V::Repeat(1)));
    return V::Div(less_one, V::Add(less_one, V::Repeat(2)));
  }

  static Vector LeakyRelu(Vector x, float alpha) { return V::IfNegative(x, Times(alpha, x), x); }

  // The normal distribution's tail is formula 26.2.17 of Abramowitz and Stegun.
  static Vector Gelu(Vector x, float /*alpha*/) {
    const Vector one = V::Repeat(1);
    const Vector t = V::Div(one, Polynomial(V::Max(Times(-1, x), x), 0.2316419F, 1.F));
    const Vector series =
        Polynomial(t, 1.330274429F, -1.821255978F, 1.781477937F, -0.356563782F, 0.319381530F);
    const Vector density = Times(0.398942280F, Exp(Times(-0.5F, V::Mul(x, x))));
    const Vector tail = V::Mul(V::Mul(t, series), density);
    return V::Mul(x, V::IfNegative(x, tail, V::Sub(one, tail)));
  }

  // (1 + tanh u) / 2 is the sigmoid of 2u.
  static Vector GeluTanh(Vector x, float /*alpha*/) {
    constexpr float kFactor = -2 * 0.797884561F;
    return OverOnePlusExp(x, V::Mul(x, Polynomial(V::Mul(x, x), 0.044715F * kFactor, kFactor)));
  }
};

}  // namespace splitv::matmul
