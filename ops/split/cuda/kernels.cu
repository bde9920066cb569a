#include <cuda_pipeline_primitives.h>

#include <algorithm>

#include "split/cuda/geometry.h"
#include "split/cuda/kernels.h"
#include "split/cuda/params.h"
#include "split/cuda/thread_work.h"

namespace splitv::cuda {
namespace {

// Only these multiprocessors hold 8 blocks, and only at 32 registers a thread.
#if __CUDA_ARCH__ == 700 || __CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900 || __CUDA_ARCH__ == 1000
constexpr int kFullOccupancy = 8;
#else
constexpr int kFullOccupancy = 0;  // ptxas chooses
#endif

// The 64-bit variants would spill to fit more blocks.
template <typename P>
constexpr int kMinResidentBlocks =
    sizeof(typename P::Index) == sizeof(std::uint64_t) ? 1 : kFullOccupancy;

// Without __grid_constant__, every thread would copy the table to local memory to index it.
template <typename P>
__global__ void __launch_bounds__(kBlockThreads, kMinResidentBlocks<P>)
    SplitKernel(const __grid_constant__ P params) {
  if constexpr (P::kPath == Path::kStaged) {
    extern __shared__ uint4 shared_vectors[];  // The type gives the alignment that cp.async needs.
    auto* shared = reinterpret_cast<std::uint8_t*>(shared_vectors);
    StageThread(params, blockIdx.x, threadIdx.x, shared);
    __pipeline_commit();
    __pipeline_wait_prior(0);
    __syncthreads();
    DrainThread(params, blockIdx.x, threadIdx.x, shared);
  } else {
    GatherThread(params, blockIdx.x, threadIdx.x);
  }
}

template <typename P>
cudaError_t LaunchKernel(P params, const Launch& launch, cudaStream_t stream) {
  void (*kernel)(P) = SplitKernel<P>;
  void* arguments[] = {&params};
  // Unlike <<<>>> and cudaGetLastError, this reports the error of this launch and no other.
  return cudaLaunchKernel(reinterpret_cast<const void*>(kernel),
                          static_cast<std::uint32_t>(launch.blocks), kBlockThreads, arguments,
                          launch.shared_bytes, stream);
}

}  // namespace

cudaError_t Enqueue(const Launch& launch, cudaStream_t stream) {
  return WithParams(launch,
                    [&](const auto& params) { return LaunchKernel(params, launch, stream); });
}

int OldestArchitecture() { return std::min({__CUDA_ARCH_LIST__}) / 10; }

}  // namespace splitv::cuda
