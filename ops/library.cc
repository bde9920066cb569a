// Everything that the library exports.

#include "cpu/isa.h"
#include "cpu/op.h"
#include "ort/abi.h"
#include "ort/op.h"
#include "ort/shape_hook.h"
#include "ort/status.h"

#ifdef SPLITV_WITH_CUDA
#include "cuda/op.h"
#endif

#ifdef _WIN32
#define SPLITV_EXPORT extern "C" __declspec(dllexport)
#else
#define SPLITV_EXPORT extern "C" __attribute__((visibility("default")))
#endif

namespace {

namespace ort = splitv::ort;

OrtCustomOpDomain* MakeDomain(const ort::Api& api) {
  OrtCustomOpDomain* domain = nullptr;
  ort::Check(api, api.CreateCustomOpDomain("ai.splitv", &domain));
  ort::Check(api, api.CustomOpDomain_Add(domain, splitv::cpu::CustomOp()));
#ifdef SPLITV_WITH_CUDA
  ort::Check(api, api.CustomOpDomain_Add(domain, splitv::cuda::CustomOp()));
#endif
  return domain;
}

}  // namespace

SPLITV_EXPORT OrtStatus* SPLITV_ORT_CALL RegisterCustomOps(OrtSessionOptions* options,
                                                           const ort::ApiBase* base) noexcept {
  const ort::Api* api = base->GetApi(ort::kApiVersion);
  if (api == nullptr) {
    return base->GetApi(1)->CreateStatus(
        ort::ErrorCode::kFail, "this onnxruntime is too old for splitv-onnx: use 1.20 or later");
  }
  return ort::Guard(*api, [&] {
    splitv::cpu::ChooseIsa();  // refuses a wrong SPLITV_ONNX_ISA before any model is read
    if (ort::ShapeHookIsSafe(base->GetVersionString())) ort::Op::UseApi(*api);
    // Sessions borrow the domain for as long as they live, so one serves all and is never freed.
    static OrtCustomOpDomain* const domain = MakeDomain(*api);
    ort::Check(*api, api->AddCustomOpDomain(options, domain));
  });
}

// The instruction set that a new session would use; null when SPLITV_ONNX_ISA names none that runs.
SPLITV_EXPORT const char* splitv_cpu_isa() noexcept {
  try {
    return splitv::cpu::ChooseIsa().name;
  } catch (...) {
    return nullptr;
  }
}

// Null when the CUDA op can run; otherwise what is missing, and the cure.
SPLITV_EXPORT const char* splitv_cuda_problem() noexcept {
#ifdef SPLITV_WITH_CUDA
  try {
    return splitv::cuda::Problem();
  } catch (...) {
    return "the search for a CUDA device failed";
  }
#else
  return "the kernel library was built without CUDA: put the CUDA toolkit's nvcc on PATH and "
         "reinstall splitv-onnx with SPLITV_ONNX_CUDA=on";
#endif
}
