#include "ort/op.h"

#include <cstdlib>
#include <limits>
#include <stdexcept>
#include <string>
#include <utility>

#include "ort/status.h"
#include "ort/tensor.h"

namespace splitv::ort {
namespace {

using Self = const OrtCustomOp*;

struct Op : OpTable {
  Op(Description described, const Api& of_api, long of_release)
      : OpTable{}, description(std::move(described)), api(&of_api), release(of_release) {}

  Description description;
  const Api* api;
  long release;
};

struct LoadedNode {
  const Api& api;
  std::unique_ptr<Kernel> kernel;
};

const Op& OpOf(Self self) {
  return *static_cast<const Op*>(reinterpret_cast<const OpTable*>(self));
}

const Argument& Input(Self self, std::size_t i) { return OpOf(self).description.inputs[i]; }
const Argument& Output(Self self, std::size_t i) { return OpOf(self).description.outputs[i]; }

void SetSignature(OpTable& table) {
  table.version = kApiVersion;
  table.GetName = [](Self self) { return OpOf(self).description.name; };
  table.GetExecutionProviderType = [](Self self) { return OpOf(self).description.provider; };
  table.GetStartVersion = [](Self) { return 1; };
  table.GetEndVersion = [](Self) { return std::numeric_limits<int>::max(); };

  table.GetInputTypeCount = [](Self self) { return OpOf(self).description.inputs.size(); };
  table.GetInputType = [](Self self, std::size_t i) { return Input(self, i).type; };
  table.GetInputCharacteristic = [](Self self, std::size_t i) { return Input(self, i).arity; };
  table.GetInputMemoryType = [](Self self, std::size_t i) { return Input(self, i).memory; };
  table.GetVariadicInputMinArity = [](Self) { return 1; };
  table.GetVariadicInputHomogeneity = [](Self) { return 1; };

  table.GetOutputTypeCount = [](Self self) { return OpOf(self).description.outputs.size(); };
  table.GetOutputType = [](Self self, std::size_t i) { return Output(self, i).type; };
  table.GetOutputCharacteristic = [](Self self, std::size_t i) { return Output(self, i).arity; };
  table.GetVariadicOutputMinArity = [](Self) { return 1; };
  table.GetVariadicOutputHomogeneity = [](Self) { return 1; };
}

std::unique_ptr<Kernel> MakeKernel(const Description& description, const Node& node) {
  try {
    return description.make_kernel(node);
  } catch (const std::invalid_argument& error) {
    // onnxruntime names the node for a fault in a run, but not for one here.
    throw std::invalid_argument(std::string(description.name) + " node '" + node.Name() +
                                "': " + error.what());
  }
}

void SetBehaviour(OpTable& table) {
  table.InferOutputShapeFn = [](Self self, OrtShapeInferContext* context) -> OrtStatus* {
    const Op& op = OpOf(self);
    const auto infer = [&] { op.description.infer_shapes({*op.api, context, op.release}); };
    // A status would leak: onnxruntime drops it unread.
    if (OrtStatus* status = Guard(*op.api, infer)) op.api->ReleaseStatus(status);
    return nullptr;
  };
  table.CreateKernelV2 = [](Self self, const Api* /*api*/, const OrtKernelInfo* info, void** node) {
    const Op& op = OpOf(self);
    return Guard(*op.api, [&] {
      *node = new LoadedNode{*op.api, MakeKernel(op.description, {*op.api, info})};
    });
  };
  table.KernelComputeV2 = [](void* state, OrtKernelContext* context) {
    const auto& node = *static_cast<const LoadedNode*>(state);
    return Guard(node.api, [&] { node.kernel->Compute({node.api, context}); });
  };
  table.KernelDestroy = [](void* node) { delete static_cast<LoadedNode*>(node); };
}

// 128 for "1.28.0".
long ReleaseOf(const char* version) {
  char* end = nullptr;
  const long major = std::strtol(version, &end, 10);
  return (major * 100) + (*end == '.' ? std::strtol(end + 1, nullptr, 10) : 0);
}

}  // namespace

OrtCustomOpDomain* MakeDomain(const ApiBase& base, const Api& api, std::vector<Description> ops) {
  const long release = ReleaseOf(base.GetVersionString());
  // Asking an older release for it would print a complaint.
  if (release >= 100 + long{kLaterApiVersion}) {
    UseLaterApi(reinterpret_cast<const LaterApi*>(base.GetApi(kLaterApiVersion)));
  }
  OrtCustomOpDomain* domain = nullptr;
  Check(api, api.CreateCustomOpDomain("ai.splitv", &domain));
  for (Description& description : ops) {
    OpTable* op = new Op(std::move(description), api, release);
    SetSignature(*op);
    SetBehaviour(*op);
    Check(api, api.CustomOpDomain_Add(domain, reinterpret_cast<Self>(op)));
  }
  return domain;
}

}  // namespace splitv::ort
