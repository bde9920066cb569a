#include "matmul/cuda/plan.h"

#include "cuda/check.h"
#include "cuda/kernels.h"

namespace splitv::cuda {
namespace {

// Each argument is the union of the bits of some addresses, or of some counts of floats.
std::uint32_t ChooseUnit(std::uint64_t addresses, std::uint64_t counts) {
  return addresses % kVectorBytes == 0 && counts % kVectorFloats == 0 ? kVectorFloats : 1;
}

}  // namespace

std::vector<MultiplyLaunch> Plan(const matmul::Layout& layout, const matmul::Problem& problem) {
  std::uint64_t read = problem.columns;
  std::uint64_t written = 0;
  for (const matmul::Layer& layer : layout.layers) {
    read |= layer.start | layer.depth;
    written |= layer.width;
  }
  const MultiplyArguments arguments{problem, layout.activation, layout.alpha,
                                    ChooseUnit(AddressOf(problem.input), read)};
  const std::uint64_t addresses = AddressOf(problem.output) |
                                  AddressOf(problem.parameters.weights) |
                                  AddressOf(problem.parameters.bias);
  return PlanSweeps(layout.layers, arguments, ChooseUnit(addresses, written), kAtOnce);
}

void Run(const matmul::Layout& layout, const matmul::Problem& problem, cudaStream_t stream) {
  for (const MultiplyLaunch& launch : Plan(layout, problem)) {
    Check(Enqueue(launch, stream), "the launch of SplitMatMul's CUDA kernel");
  }
}

}  // namespace splitv::cuda
