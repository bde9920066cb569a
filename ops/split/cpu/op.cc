#include "split/cpu/op.h"

#include "split/cpu/engine.h"
#include "split/cpu/isa.h"
#include "split/op.h"

namespace splitv::cpu {
namespace {

Copy MakeCopy() {
  return [engine = Engine::Tuned(KernelsFor(simd::ChooseIsa()))](
             const ort::Call& call, const Split& split) { engine.Run(split, call.Threads()); };
}

}  // namespace

ort::Description SplitV() { return DescribeSplitV({ort::kCpuProvider, true, MakeCopy}); }

}  // namespace splitv::cpu
