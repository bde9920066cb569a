// The streams of the stand-in CUDA runtime.
#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <vector>

struct CUgraph_st {
  std::vector<std::function<void()>> nodes;
};

struct CUstream_st {
  cudaGraph_t capture = nullptr;
};

namespace splitv::cuda::emulated {

// Does the work now, or keeps it if the stream is capturing. Refuses the default stream, which
// nothing in the library may use.
cudaError_t Submit(cudaStream_t stream, std::function<void()> work);

}  // namespace splitv::cuda::emulated
