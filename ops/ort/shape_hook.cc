#include "ort/shape_hook.h"

#include <atomic>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <stdexcept>
#include <string>
#include <vector>

#include "core/sizes.h"
#include "ort/status.h"
#include "ort/tensor.h"

namespace splitv::ort {
namespace {

std::int64_t ReadAttribute(const Api& api, const OrtShapeInferContext* context, const char* name) {
  const OrtOpAttr* attribute = nullptr;
  Check(api, api.ShapeInferContext_GetAttribute(context, name, &attribute));
  if (attribute == nullptr) throw std::invalid_argument(name);
  std::int64_t value = 0;
  std::size_t written = 0;
  Check(api, api.ReadOpAttr(attribute, AttributeType::kInt, &value, sizeof(value), &written));
  return value;
}

// The hook can call a dimension unknown only by naming it, and onnxruntime shares buffers between
// equal names. Counting from the clock also keeps clear of names saved by an earlier process.
std::string FreshName() {
  static std::atomic<std::int64_t> next{
      std::chrono::system_clock::now().time_since_epoch().count()};
  return "splitv_" + std::to_string(next++);
}

}  // namespace

void InferShapes(const Api& api, const OrtShapeInferContext* context) {
  TensorInfo* input = nullptr;  // the context owns it
  Check(api, api.ShapeInferContext_GetInputTypeShape(context, 0, &input));
  TensorType type = TypeOf(api, input);
  const std::size_t rank = type.shape.size();
  if (rank == 0) return;  // which is also how an unknown rank looks
  const std::size_t axis = ResolveAxis(ReadAttribute(api, context, "split_dim"), rank);
  type.shape[axis] = -1;

  std::vector<const char*> names(rank);
  std::vector<std::string> fresh(rank);
  Check(api, api.GetSymbolicDimensions(input, names.data(), rank));
  for (std::size_t i = 0; i < rank; ++i) {
    if (type.shape[i] < 0 && *names[i] == '\0') names[i] = (fresh[i] = FreshName()).c_str();
  }

  TensorInfo* output = nullptr;
  Check(api, api.CreateTensorTypeAndShapeInfo(&output));
  const OwnedInfo owner(output, api.ReleaseTensorTypeAndShapeInfo);
  Check(api, api.SetTensorElementType(output, type.element));
  Check(api, api.SetDimensions(output, type.shape.data(), rank));
  const std::int64_t num_split = ReadAttribute(api, context, "num_split");
  for (std::int64_t i = 0; i < num_split; ++i) {
    names[axis] = (fresh[axis] = FreshName()).c_str();
    Check(api, api.SetSymbolicDimensions(output, names.data(), rank));
    // This fails, and so ends the loop, past the node's last output.
    Check(api,
          api.ShapeInferContext_SetOutputTypeShape(context, static_cast<std::size_t>(i), output));
  }
}

bool ShapeHookIsSafe(const char* onnxruntime_version) {
  char* end = nullptr;
  const long major = std::strtol(onnxruntime_version, &end, 10);
  return major > 1 || (major == 1 && *end == '.' && std::strtol(end + 1, nullptr, 10) >= 28);
}

}  // namespace splitv::ort
