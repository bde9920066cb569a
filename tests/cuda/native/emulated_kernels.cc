// Stands in for kernels.cu: the same threads over the same grid, one after another on the host.

#include <algorithm>
#include <cstdint>
#include <vector>

#include "cuda/kernels.h"
#include "emulated_stream.h"
#include "gather/cuda/thread_work.h"
#include "matmul/cuda/thread_work.h"
#include "split/cuda/geometry.h"
#include "split/cuda/params.h"
#include "split/cuda/thread_work.h"

namespace splitv::cuda {
namespace {

// Each phase ends for the whole block before the next starts, as the barrier has it.
template <typename P>
void RunBlock(const P& params, std::uint32_t block, std::uint8_t* shared) {
  if constexpr (P::kPath == Path::kStaged) {
    for (std::uint32_t t = 0; t < kBlockThreads; ++t) StageThread(params, block, t, shared);
    for (std::uint32_t t = 0; t < kBlockThreads; ++t) DrainThread(params, block, t, shared);
  } else {
    for (std::uint32_t t = 0; t < kBlockThreads; ++t) GatherThread(params, block, t);
  }
}

template <typename P>
void RunGrid(const P& params, std::uint32_t blocks, std::uint32_t shared_bytes) {
  // Of the exact size, for AddressSanitizer; and no block inherits the bytes of the one before.
  std::vector<std::uint8_t> shared(shared_bytes);
  for (std::uint32_t block = 0; block < blocks; ++block) {
    std::fill(shared.begin(), shared.end(), 0xDB);
    RunBlock(params, block, shared.data());
  }
}

template <typename P>
cudaError_t SubmitSweep(const P& params, cudaStream_t stream) {
  const std::uint64_t threads = params.sweep.Blocks() * kBlockThreads;
  if (threads == 0 || threads > UINT32_MAX) return cudaErrorInvalidConfiguration;
  return emulated::Submit(stream, [=] {
    for (std::uint32_t thread = 0; thread < threads; ++thread) SweepThread(params, thread);
  });
}

}  // namespace

cudaError_t Enqueue(const Launch& launch, cudaStream_t stream) {
  if (launch.blocks == 0 || launch.blocks > INT32_MAX || launch.shared_bytes > 48 * 1024) {
    return cudaErrorInvalidConfiguration;
  }
  const auto blocks = static_cast<std::uint32_t>(launch.blocks);
  const std::uint32_t shared_bytes = launch.shared_bytes;
  return WithParams(launch, [&](const auto& params) {
    return emulated::Submit(stream, [=] { RunGrid(params, blocks, shared_bytes); });
  });
}

cudaError_t Enqueue(const LookUpLaunch& launch, cudaStream_t stream) {
  return WithParams(launch, [&](const auto& params) { return SubmitSweep(params, stream); });
}

cudaError_t Enqueue(const MultiplyLaunch& launch, cudaStream_t stream) {
  return WithParams(launch, [&](const auto& params) { return SubmitSweep(params, stream); });
}

int OldestArchitecture() { return 75; }

}  // namespace splitv::cuda
