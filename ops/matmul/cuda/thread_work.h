// What one thread of SplitMatMul does. The kernels call it, and the tests run it on the host.
#pragma once

#include <cmath>
#include <cstdint>

#include "cuda/pack.h"
#include "cuda/sweep.h"
#include "matmul/cuda/plan.h"

namespace splitv::cuda {

// A call, since a copy for each of a thread's sums would be most of the kernel.
SPLITV_HOST_DEVICE_CALLED float ActivateSmoothly(matmul::Activation activation, float x) {
  using matmul::Activation;
  constexpr float kRootOfHalf = 0.70710678F;
  if (activation == Activation::kTanh) return tanhf(x);
  if (activation == Activation::kGelu) return x / 2 * (1 + erff(x * kRootOfHalf));
  // (1 + tanh(u)) / 2 is the sigmoid of 2u.
  constexpr float kRootOf8OverPi = 1.59576912F;
  const float gate =
      activation == Activation::kGeluTanh ? kRootOf8OverPi * x * (1 + (0.044715F * x * x)) : x;
  return (activation == Activation::kSigmoid ? 1 : x) / (1 + expf(-gate));
}

// Each keeps a NaN.
SPLITV_HOST_DEVICE float Activate(const MultiplyArguments& arguments, float x) {
  using matmul::Activation;
  if (arguments.activation == Activation::kNone) return x;
  if (arguments.activation == Activation::kRelu) return x < 0 ? 0 : x;
  if (arguments.activation == Activation::kLeakyRelu) return x < 0 ? arguments.alpha * x : x;
  return ActivateSmoothly(arguments.activation, x);
}

// The sums of kAtOnce rows stay in registers. The threads of a layer load neighbouring weights,
// and all the same input.
template <std::uint32_t kUnitFloats, std::uint32_t kInputUnit>
struct MultiplyWork {
  static constexpr std::uint32_t kUnit = kUnitFloats;
  static constexpr int kResidentBlocks = kUnit * kInputUnit > 4 ? 2 : 4;  // no more, or sums spill
  using Floats = Pack<float, kUnit>;
  using Sums = Pack<Floats, kAtOnce>;
  using Inputs = Pack<const float*, kAtOnce>;

  // Adds the products of kInputUnit columns of the input, from column `k` of the layer on.
  SPLITV_HOST_DEVICE static void AddProducts(Sums& sums, const Inputs& inputs, std::uint32_t k,
                                             const float* weights, std::uint64_t width) {
    Pack<Floats, kInputUnit> matrix{};
    SPLITV_UNROLL
    for (std::uint32_t j = 0; j < kInputUnit; ++j) {
      matrix.lanes[j] = LoadPack<kUnit>(weights + ((k + j) * width));
    }
    SPLITV_UNROLL
    for (std::uint32_t i = 0; i < kAtOnce; ++i) {
      const auto x = LoadPack<kInputUnit>(inputs.lanes[i] + k);
      SPLITV_UNROLL
      for (std::uint32_t j = 0; j < kInputUnit; ++j) {
        SPLITV_UNROLL
        for (std::uint32_t lane = 0; lane < kUnit; ++lane) {
          sums.lanes[i].lanes[lane] += x.lanes[j] * matrix.lanes[j].lanes[lane];
        }
      }
    }
  }

  SPLITV_HOST_DEVICE static Sums Multiply(const matmul::Problem& problem,
                                          const matmul::Layer& layer, std::uint32_t column,
                                          Steps rows) {
    const float* bias = problem.parameters.bias;
    const Floats start = bias == nullptr ? Floats{} : LoadPack<kUnit>(bias + layer.output + column);
    Sums sums{};
    Inputs inputs{};
    SPLITV_UNROLL
    for (std::uint32_t i = 0; i < kAtOnce; ++i) {
      sums.lanes[i] = start;
      inputs.lanes[i] = problem.input + (rows.At(i) * problem.columns) + layer.start;
    }
    const float* weights = problem.parameters.weights + layer.weights + column;
    SPLITV_KEEP_LOOP
    for (std::uint32_t k = 0; k < layer.depth; k += kInputUnit) {
      AddProducts(sums, inputs, k, weights, layer.width);
    }
    return sums;
  }

  SPLITV_HOST_DEVICE static void Fill(const MultiplyArguments& arguments,
                                      const matmul::Layer& layer, const Share& share) {
    SPLITV_KEEP_LOOP
    for (Steps rows = share.rows; rows.Has(0); rows.Skip(kAtOnce)) {
      Sums sums = Multiply(arguments.problem, layer, share.column, rows);
      SPLITV_UNROLL
      for (std::uint32_t i = 0; i < kAtOnce; ++i) {
        if (!rows.Has(i)) continue;
        SPLITV_UNROLL
        for (float& sum : sums.lanes[i].lanes) sum = Activate(arguments, sum);
        StorePack(share.In(rows.At(i)), sums.lanes[i]);
      }
    }
  }
};

template <std::uint32_t kUnit, typename Run>
auto WithOutputUnit(const MultiplyLaunch& launch, const Run& run) {
  if (launch.arguments.input_unit == 1) return WithSweepParams<MultiplyWork<kUnit, 1>>(launch, run);
  return WithSweepParams<MultiplyWork<kUnit, kVectorFloats>>(launch, run);
}

template <typename Run>
auto WithParams(const MultiplyLaunch& launch, const Run& run) {
  if (launch.unit == 1) return WithOutputUnit<1>(launch, run);
  return WithOutputUnit<kVectorFloats>(launch, run);
}

}  // namespace splitv::cuda
