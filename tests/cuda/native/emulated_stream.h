// The streams of the stand-in CUDA runtime.
#pragma once

#include <cuda_runtime_api.h>

#include <functional>

namespace splitv::cuda::emulated {

// Does the work now, or keeps it if the stream is capturing. Refuses the default stream, which
// nothing in the library may use.
cudaError_t Submit(cudaStream_t stream, std::function<void()> work);

}  // namespace splitv::cuda::emulated
