#include "split/cuda/op.h"

#include "split/cuda/run.h"
#include "split/op.h"

namespace splitv::cuda {
namespace {

Copy MakeCopy() {
  return [](const ort::Call& call, const Split& split) {
    Run(split, static_cast<cudaStream_t>(call.Stream()));
  };
}

}  // namespace

ort::Description SplitV() { return DescribeSplitV({ort::kCudaProvider, false, MakeCopy}); }

}  // namespace splitv::cuda
