#include "cuda/run.h"

#include <stdexcept>
#include <string>

#include "cuda/kernels.h"
#include "cuda/plan.h"

namespace splitv::cuda {

void Check(cudaError_t error, const char* step) {
  if (error != cudaSuccess) {
    throw std::runtime_error(std::string(step) + " failed with " + cudaGetErrorName(error) + ": " +
                             cudaGetErrorString(error));
  }
}

void Run(const Split& split, cudaStream_t stream) {
  for (const Launch& launch : Plan(split)) {
    Check(Enqueue(launch, stream), "the launch of SplitV's CUDA kernel");
  }
}

}  // namespace splitv::cuda
