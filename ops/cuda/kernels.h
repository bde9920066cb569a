#pragma once

#include <cuda_runtime_api.h>

#include "gather/cuda/plan.h"
#include "matmul/cuda/plan.h"
#include "split/cuda/plan.h"

namespace splitv::cuda {

// Each puts one launch on the stream, without waiting.
cudaError_t Enqueue(const Launch& launch, cudaStream_t stream);
cudaError_t Enqueue(const LookUpLaunch& launch, cudaStream_t stream);
cudaError_t Enqueue(const MultiplyLaunch& launch, cudaStream_t stream);

// The lowest compute capability that the kernels were compiled for, such as 75.
int OldestArchitecture();

}  // namespace splitv::cuda
