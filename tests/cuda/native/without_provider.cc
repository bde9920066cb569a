// A library through which an onnxruntime without CUDA drives the CUDA ops. It registers them for
// AzureExecutionProvider, an empty shell in the CPU wheel that takes the nodes it has a custom op
// for, so onnxruntime chooses between them and the CPU ops as it does with a card. It also checks
// the memory that each op asks for, and has a stream to give.

#include <cuda_runtime_api.h>

#include <stdexcept>
#include <string_view>
#include <vector>

#include "cuda/ops.h"
#include "gather/op.h"
#include "matmul/op.h"
#include "ort/abi.h"
#include "ort/op.h"
#include "ort/status.h"
#include "split/op.h"

namespace {

namespace ort = splitv::ort;

void CheckRequests(const ort::Description& op) {
  bool right = std::string_view(op.provider) == "CUDAExecutionProvider";
  for (std::size_t i = 0; i < op.inputs.size(); ++i) {
    const bool sizes = std::string_view(op.name) == "SplitV" && i == 1;
    right &=
        op.inputs[i].memory == (sizes ? ort::MemoryType::kHostInput : ort::MemoryType::kDefault);
  }
  if (!right) throw std::logic_error("an op must ask for CUDA, with only sizes in host memory");
}

OrtStatus* GetStream(const OrtKernelContext* /*context*/, void** result) {
  // The real runtime has none to give here, and then it is the launch that must fail.
  static cudaStream_t stream = nullptr;
  static const cudaError_t error = cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  *result = error == cudaSuccess ? stream : nullptr;
  return nullptr;
}

// A CPU op that checks its arguments, but fails where the CUDA op should have been chosen.
template <typename Work, typename... Arguments>
Work Misplaced([[maybe_unused]] Arguments... arguments) {
  return [](const auto&...) { throw std::logic_error("the node was left to the CPU op"); };
}

std::vector<ort::Description> Disguised() {
  std::vector<ort::Description> ops{splitv::DescribeSplitV({ort::kCpuProvider, true, Misplaced}),
                                    splitv::gather::Describe(ort::kCpuProvider, Misplaced),
                                    splitv::matmul::Describe(ort::kCpuProvider, Misplaced)};
  for (ort::Description& op : splitv::cuda::Ops()) {
    CheckRequests(op);
    op.provider = "AzureExecutionProvider";
    ops.push_back(op);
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
