// Every op's kernels, in one file: nvcc reads its headers again for each file and architecture.

#include <cuda_pipeline_primitives.h>

#include <algorithm>

#include "cuda/kernels.h"
#include "cuda/sweep.h"
#include "gather/cuda/thread_work.h"
#include "matmul/cuda/thread_work.h"
#include "split/cuda/geometry.h"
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
__global__ void __launch_bounds__(kBlockThreads, P::Work::kResidentBlocks)
    SweepKernel(const __grid_constant__ P params) {
  SweepThread(params, (blockIdx.x * kBlockThreads) + threadIdx.x);
}

template <typename P>
cudaError_t LaunchKernel(void (*kernel)(P), const P& params, std::uint64_t blocks,
                         std::uint32_t shared_bytes, cudaStream_t stream) {
  void* arguments[] = {const_cast<P*>(&params)};
  // Unlike <<<>>> and cudaGetLastError, this reports the error of this launch and no other.
  return cudaLaunchKernel(reinterpret_cast<const void*>(kernel), static_cast<std::uint32_t>(blocks),
                          kBlockThreads, arguments, shared_bytes, stream);
}

template <typename P>
cudaError_t LaunchSplit(const P& params, const Launch& launch, cudaStream_t stream) {
  return LaunchKernel<P>(SplitKernel<P>, params, launch.blocks, launch.shared_bytes, stream);
}

template <typename P>
cudaError_t LaunchSweep(const P& params, cudaStream_t stream) {
  return LaunchKernel<P>(SweepKernel<P>, params, params.sweep.Blocks(), 0, stream);
}

}  // namespace

cudaError_t Enqueue(const Launch& launch, cudaStream_t stream) {
  return WithParams(launch,
                    [&](const auto& params) { return LaunchSplit(params, launch, stream); });
}

cudaError_t Enqueue(const LookUpLaunch& launch, cudaStream_t stream) {
  return WithParams(launch, [&](const auto& params) { return LaunchSweep(params, stream); });
}

cudaError_t Enqueue(const MultiplyLaunch& launch, cudaStream_t stream) {
  return WithParams(launch, [&](const auto& params) { return LaunchSweep(params, stream); });
}

int OldestArchitecture() { return std::min({__CUDA_ARCH_LIST__}) / 10; }

}  // namespace splitv::cuda
