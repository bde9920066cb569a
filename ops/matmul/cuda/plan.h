// SplitMatMul on a CUDA stream. It knows nothing of onnxruntime, and reads no tensor.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <vector>

#include "cuda/sweep.h"
#include "matmul/layout.h"

namespace splitv::cuda {

struct MultiplyArguments {
  matmul::Problem problem;
  matmul::Activation activation;
  float alpha;
  std::uint32_t input_unit;  // the columns of the input that one load takes: 1 or 4
};

using MultiplyLaunch = SweepLaunch<matmul::Layer, MultiplyArguments>;

// The launches borrow the layout.
std::vector<MultiplyLaunch> Plan(const matmul::Layout& layout, const matmul::Problem& problem);

// Only launches kernels, so a graph can capture it. Throws if the stream refuses one.
void Run(const matmul::Layout& layout, const matmul::Problem& problem, cudaStream_t stream);

}  // namespace splitv::cuda
