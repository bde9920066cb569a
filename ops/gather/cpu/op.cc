#include "gather/cpu/op.h"

#include "gather/cpu/engine.h"
#include "gather/op.h"

namespace splitv::cpu {
namespace {

gather::LookUp Prepare(const gather::Layout& layout) {
  return [engine = gather::Engine(layout, simd::ChooseIsa())](const ort::Call& call,
                                                              const gather::Problem& problem) {
    engine.Run(problem, call.Threads());
  };
}

}  // namespace

ort::Description SplitGather() { return gather::Describe(ort::kCpuProvider, Prepare); }

}  // namespace splitv::cpu
