#include "gather/cuda/plan.h"

#include "cuda/check.h"
#include "cuda/kernels.h"

namespace splitv::cuda {

std::vector<LookUpLaunch> Plan(const gather::Layout& layout, const gather::Problem& problem) {
  bool vectors = AddressOf(problem.output) % kVectorBytes == 0 &&
                 AddressOf(problem.table) % (kVectorFloats * ElementBytes(problem.table_type)) == 0;
  bool has_bags = layout.bags != gather::Bags::kFixed;
  for (const gather::Field& field : layout.fields) {
    const bool dense = field.kind == gather::Kind::kDense;
    vectors &= field.width % kVectorFloats == 0 && (dense || field.start % kVectorFloats == 0);
    has_bags |= field.length > 1;
  }
  // One bag has loads enough to overlap.
  return PlanSweeps(layout.fields, LookUpArguments{problem, layout.bags},
                    vectors ? kVectorFloats : 1, has_bags ? 1 : kAtOnce);
}

void Run(const gather::Layout& layout, const gather::Problem& problem, cudaStream_t stream) {
  for (const LookUpLaunch& launch : Plan(layout, problem)) {
    Check(Enqueue(launch, stream), "the launch of SplitGather's CUDA kernel");
  }
}

}  // namespace splitv::cuda
