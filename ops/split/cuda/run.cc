#include "split/cuda/run.h"

#include "cuda/check.h"
#include "cuda/kernels.h"
#include "split/cuda/plan.h"

namespace splitv::cuda {

void Run(const Split& split, cudaStream_t stream) {
  for (const Launch& launch : Plan(split)) {
    Check(Enqueue(launch, stream), "the launch of SplitV's CUDA kernel");
  }
}

}  // namespace splitv::cuda
