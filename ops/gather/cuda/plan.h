// SplitGather on a CUDA stream. It knows nothing of onnxruntime, and reads no tensor.
#pragma once

#include <cuda_runtime_api.h>

#include <vector>

#include "cuda/sweep.h"
#include "gather/layout.h"

namespace splitv::cuda {

struct LookUpArguments {
  gather::Problem problem;
  gather::Bags bags;
};

using LookUpLaunch = SweepLaunch<gather::Field, LookUpArguments>;

// The launches borrow the layout.
std::vector<LookUpLaunch> Plan(const gather::Layout& layout, const gather::Problem& problem);

// Only launches kernels, so a graph can capture it. Throws if the stream refuses one.
void Run(const gather::Layout& layout, const gather::Problem& problem, cudaStream_t stream);

}  // namespace splitv::cuda
