// A split on a CUDA stream. It knows nothing of onnxruntime.
#pragma once

#include <cuda_runtime_api.h>

#include "split/layout.h"

namespace splitv::cuda {

// Only launches kernels, so a graph can capture it. Throws if the stream refuses one.
void Run(const Split& split, cudaStream_t stream);

}  // namespace splitv::cuda
