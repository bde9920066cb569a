#pragma once

#include <cuda_runtime_api.h>

#include "split/cuda/plan.h"

namespace splitv::cuda {

// Puts one launch on the stream, without waiting.
cudaError_t Enqueue(const Launch& launch, cudaStream_t stream);

// The lowest compute capability that the kernels were compiled for, such as 75.
int OldestArchitecture();

}  // namespace splitv::cuda
