#include "cuda/op.h"

#include "cuda/run.h"
#include "ort/op.h"
#include "ort/status.h"

namespace splitv::cuda {
namespace {

void RunOnProviderStream(const ort::Api& api, const OrtKernelContext* context, const Split& split) {
  void* stream = nullptr;
  ort::Check(api, api.KernelContext_GetGPUComputeStream(context, &stream));
  Run(split, static_cast<cudaStream_t>(stream));
}

ort::Copy MakeCopy() { return RunOnProviderStream; }

}  // namespace

const OrtCustomOp* CustomOp() {
  static const ort::Op op({"CUDAExecutionProvider", false, MakeCopy});
  return op.handle();
}

}  // namespace splitv::cuda
