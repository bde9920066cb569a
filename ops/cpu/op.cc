#include "cpu/op.h"

#include "cpu/engine.h"
#include "cpu/isa.h"
#include "ort/op.h"
#include "ort/status.h"

namespace splitv::cpu {
namespace {

ort::Copy MakeCopy() {
  return [engine = Engine::Tuned(*ChooseIsa().kernels)](
             const ort::Api& api, OrtKernelContext* context, const Split& split) {
    engine.Run(split, [&](void (*run)(void*, std::size_t), std::size_t tasks, void* state) {
      constexpr std::size_t kUnbatched = 0;  // each thread takes the next task when it is free
      ort::Check(api, api.KernelContext_ParallelFor(context, run, tasks, kUnbatched, state));
    });
  };
}

}  // namespace

const OrtCustomOp* CustomOp() {
  static const ort::Op op({"CPUExecutionProvider", true, MakeCopy});
  return op.handle();
}

}  // namespace splitv::cpu
