// A library that registers the CUDA ops under the CPU provider's name, so that an onnxruntime
// without CUDA drives it. It plays the two parts of the CUDA provider that the op meets: it checks
// what the op asks for, and it has a stream to give.

#include <cuda_runtime_api.h>

#include <stdexcept>
#include <string_view>
#include <vector>

#include "cuda/ops.h"
#include "ort/abi.h"
#include "ort/op.h"
#include "ort/status.h"

namespace {

namespace ort = splitv::ort;

void CheckRequests(const ort::Description& op) {
  if (std::string_view(op.provider) != "CUDAExecutionProvider" ||
      op.inputs[0].memory != ort::MemoryType::kDefault ||
      op.inputs[1].memory != ort::MemoryType::kHostInput) {
    throw std::logic_error("the op must ask for CUDA, with only its sizes in host memory");
  }
}

OrtStatus* GetStream(const OrtKernelContext* /*context*/, void** result) {
  // The real runtime has none to give here, and then it is the launch that must fail.
  static cudaStream_t stream = nullptr;
  static const cudaError_t error = cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  *result = error == cudaSuccess ? stream : nullptr;
  return nullptr;
}

std::vector<ort::Description> Disguised() {
  std::vector<ort::Description> ops = splitv::cuda::Ops();
  for (ort::Description& op : ops) {
    CheckRequests(op);
    op.provider = ort::kCpuProvider;
  }
  return ops;
}

}  // namespace

extern "C" __attribute__((visibility("default"))) OrtStatus* RegisterCustomOps(
    OrtSessionOptions* options, const ort::ApiBase* base) noexcept {
  static ort::Api api = *base->GetApi(ort::kApiVersion);
  api.KernelContext_GetGPUComputeStream = GetStream;
  return ort::Guard(api, [&] {
    ort::Check(api, api.AddCustomOpDomain(options, ort::MakeDomain(*base, api, Disguised())));
  });
}
