// A library that registers the CUDA op under the CPU provider's name, so that an onnxruntime
// without CUDA drives it. It plays the two parts of the CUDA provider that the op meets: it checks
// what the op asks for, and it has a stream to give.

#include <cuda_runtime_api.h>

#include <stdexcept>
#include <string_view>

#include "cuda/op.h"
#include "ort/abi.h"
#include "ort/op.h"
#include "ort/status.h"

namespace {

namespace ort = splitv::ort;

const ort::OpTable& CudaTable() {
  return *reinterpret_cast<const ort::OpTable*>(splitv::cuda::CustomOp());
}

void CheckRequests() {
  const OrtCustomOp* op = splitv::cuda::CustomOp();
  const ort::OpTable& table = CudaTable();
  if (std::string_view(table.GetExecutionProviderType(op)) != "CUDAExecutionProvider" ||
      table.GetInputMemoryType(op, 0) != ort::MemoryType::kDefault ||
      table.GetInputMemoryType(op, 1) != ort::MemoryType::kHostInput) {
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

OrtStatus* CreateKernel(const OrtCustomOp* op, const ort::Api* api, const OrtKernelInfo* info,
                        void** kernel) {
  static ort::Api with_stream = *api;
  with_stream.KernelContext_GetGPUComputeStream = GetStream;
  return CudaTable().CreateKernelV2(op, &with_stream, info, kernel);
}

const OrtCustomOp* Disguise() {
  static ort::Op op = *reinterpret_cast<const ort::Op*>(splitv::cuda::CustomOp());
  auto& table = reinterpret_cast<ort::OpTable&>(op);
  table.GetExecutionProviderType = [](const OrtCustomOp*) { return "CPUExecutionProvider"; };
  table.CreateKernelV2 = CreateKernel;
  return op.handle();
}

}  // namespace

extern "C" __attribute__((visibility("default"))) OrtStatus* RegisterCustomOps(
    OrtSessionOptions* options, const ort::ApiBase* base) noexcept {
  const ort::Api& api = *base->GetApi(ort::kApiVersion);
  return ort::Guard(api, [&] {
    CheckRequests();
    ort::Op::UseApi(api);
    OrtCustomOpDomain* domain = nullptr;
    ort::Check(api, api.CreateCustomOpDomain("ai.splitv", &domain));
    ort::Check(api, api.CustomOpDomain_Add(domain, Disguise()));
    ort::Check(api, api.AddCustomOpDomain(options, domain));
  });
}
