#include "matmul/cpu/op.h"

#include <memory>

#include "matmul/cpu/engine.h"
#include "matmul/op.h"

namespace splitv::cpu {
namespace {

using matmul::Engine;
using matmul::Problem;

matmul::Multiply Prepare(const matmul::Layout& layout, const matmul::Parameters* constants) {
  const simd::Isa isa = simd::ChooseIsa();
  if (constants == nullptr) {
    return [&layout, isa](const ort::Call& call, const Problem& problem) {
      Engine(layout, problem.parameters, isa).Run(problem, call.Threads());
    };
  }
  return
      [engine = std::make_shared<Engine>(layout, *constants, isa)](
          const ort::Call& call, const Problem& problem) { engine->Run(problem, call.Threads()); };
}

}  // namespace

ort::Description SplitMatMul() { return matmul::Describe(ort::kCpuProvider, Prepare); }

}  // namespace splitv::cpu
