// Everything that the library exports.

#include <utility>
#include <vector>

#include "gather/cpu/op.h"
#include "matmul/cpu/op.h"
#include "ort/abi.h"
#include "ort/op.h"
#include "ort/residence.h"
#include "ort/status.h"
#include "simd/isa.h"
#include "split/cpu/op.h"

#ifdef SPLITV_WITH_CUDA
#include "cuda/ops.h"
#include "cuda/problem.h"
#endif

#ifdef _WIN32
#define SPLITV_EXPORT extern "C" __declspec(dllexport)
#else
#define SPLITV_EXPORT extern "C" __attribute__((visibility("default")))
#endif

namespace {

namespace ort = splitv::ort;

std::vector<ort::Description> Ops() {
  std::vector<ort::Description> ops{splitv::cpu::SplitV(), splitv::cpu::SplitGather(),
                                    splitv::cpu::SplitMatMul()};
#ifdef SPLITV_WITH_CUDA
  for (ort::Description& op : splitv::cuda::Ops()) ops.push_back(std::move(op));
#endif
  return ops;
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
    splitv::simd::ChooseIsa();  // refuses a wrong SPLITV_ONNX_ISA before any model is read
    ort::StayLoaded();
    static OrtCustomOpDomain* const domain = ort::MakeDomain(*base, *api, Ops());
    ort::Check(*api, api->AddCustomOpDomain(options, domain));
  });
}

// The instruction set that a new session would use; null when SPLITV_ONNX_ISA names none that runs.
SPLITV_EXPORT const char* splitv_cpu_isa() noexcept {
  try {
    return NameOf(splitv::simd::ChooseIsa());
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
