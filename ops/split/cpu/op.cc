#include "split/cpu/op.h"

#include <memory>

#include "split/cpu/engine.h"
#include "split/cpu/isa.h"
#include "split/op.h"

namespace splitv::cpu {
namespace {

Copy MakeCopy() {
  return [engine = Engine::Tuned(KernelsFor(simd::ChooseIsa())),
          solitude = std::make_shared<Solitude>()](const ort::Call& call, const Split& split) {
    engine.Run(split, call.Threads(), solitude.get());
  };
}

}  // namespace

ort::Description SplitV() { return DescribeSplitV({ort::kCpuProvider, true, MakeCopy}); }

}  // namespace splitv::cpu
