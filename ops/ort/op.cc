#include "ort/op.h"

#include <atomic>
#include <limits>
#include <type_traits>

#include "ort/kernel.h"
#include "ort/shape_hook.h"
#include "ort/status.h"

namespace splitv::ort {
namespace {

constexpr std::size_t kSizesInput = 1;

std::atomic<const Api*> hook_api{nullptr};

// SplitV(input: T, size_splits: int64) -> T...
OpTable Signature() {
  using Self = const OrtCustomOp*;
  OpTable table{};
  table.version = kApiVersion;
  table.GetName = [](Self) { return "SplitV"; };
  table.GetStartVersion = [](Self) { return 1; };
  table.GetEndVersion = [](Self) { return std::numeric_limits<int>::max(); };

  table.GetInputTypeCount = [](Self) -> std::size_t { return 2; };
  table.GetInputType = [](Self, std::size_t index) {
    return index == kSizesInput ? ElementType::kInt64 : ElementType::kUndefined;
  };
  table.GetInputCharacteristic = [](Self, std::size_t) { return Arity::kRequired; };
  table.GetVariadicInputMinArity = [](Self) { return 1; };
  table.GetVariadicInputHomogeneity = [](Self) { return 1; };

  table.GetOutputTypeCount = [](Self) -> std::size_t { return 1; };
  table.GetOutputType = [](Self, std::size_t) { return ElementType::kUndefined; };
  table.GetOutputCharacteristic = [](Self, std::size_t) { return Arity::kVariadic; };
  table.GetVariadicOutputMinArity = [](Self) { return 1; };
  table.GetVariadicOutputHomogeneity = [](Self) { return 1; };

  table.InferOutputShapeFn = [](Self, OrtShapeInferContext* context) {
    const Api* api = hook_api;
    if (api == nullptr) return static_cast<OrtStatus*>(nullptr);
    // A status would leak: onnxruntime drops it unread.
    if (OrtStatus* status = Guard(*api, [&] { InferShapes(*api, context); })) {
      api->ReleaseStatus(status);
    }
    return static_cast<OrtStatus*>(nullptr);
  };
  return table;
}

}  // namespace

Op::Op(const Provider& provider) : table_(Signature()), provider_(provider) {
  table_.GetExecutionProviderType = [](const OrtCustomOp* self) { return ProviderOf(self).name; };
  table_.GetInputMemoryType = [](const OrtCustomOp* self, std::size_t index) {
    return index == kSizesInput && !ProviderOf(self).on_host ? MemoryType::kHostInput
                                                             : MemoryType::kDefault;
  };
  table_.CreateKernelV2 = [](const OrtCustomOp* self, const Api* api, const OrtKernelInfo* info,
                             void** kernel) {
    return Guard(*api, [&] { *kernel = new Kernel(*api, info, ProviderOf(self)); });
  };
  table_.KernelComputeV2 = [](void* state, OrtKernelContext* context) {
    const auto& kernel = *static_cast<const Kernel*>(state);
    return Guard(kernel.api(), [&] { kernel.Compute(context); });
  };
  table_.KernelDestroy = [](void* kernel) { delete static_cast<Kernel*>(kernel); };
}

const OrtCustomOp* Op::handle() const { return reinterpret_cast<const OrtCustomOp*>(this); }

void Op::UseApi(const Api& api) { hook_api = &api; }

const Provider& Op::ProviderOf(const OrtCustomOp* handle) {
  static_assert(std::is_standard_layout_v<Op>);
  return reinterpret_cast<const Op*>(handle)->provider_;
}

}  // namespace splitv::ort
