#include "ort/inference.h"

#include <atomic>
#include <chrono>
#include <stdexcept>

#include "ort/status.h"
#include "ort/tensor.h"

namespace splitv::ort {
namespace {

const OrtOpAttr* Attribute(const Inference& inference, const char* name) {
  const OrtOpAttr* attribute = nullptr;
  Check(inference.api,
        inference.api.ShapeInferContext_GetAttribute(inference.context, name, &attribute));
  if (attribute == nullptr) throw std::invalid_argument(name);
  return attribute;
}

}  // namespace

InferredType Inference::Input(std::size_t index) const {
  TensorInfo* info = nullptr;  // the context owns it
  Check(api, api.ShapeInferContext_GetInputTypeShape(context, index, &info));
  const TensorType type = TypeOf(api, info);
  std::vector<const char*> names(type.shape.size());
  Check(api, api.GetSymbolicDimensions(info, names.data(), names.size()));
  InferredType inferred{type.element, {}};
  for (std::size_t i = 0; i < names.size(); ++i) {
    const bool nameless = type.shape[i] < 0 && *names[i] == '\0';
    inferred.shape.push_back(nameless ? FreshDimension() : Dimension{type.shape[i], names[i]});
  }
  return inferred;
}

std::int64_t Inference::Int(const char* name) const {
  std::int64_t value = 0;
  std::size_t bytes = 0;
  Check(api,
        api.ReadOpAttr(Attribute(*this, name), AttributeType::kInt, &value, sizeof(value), &bytes));
  return value;
}

std::vector<std::int64_t> Inference::Ints(const char* name) const {
  const OrtOpAttr* attribute = Attribute(*this, name);
  std::int64_t first = 0;
  std::size_t bytes = 0;
  // With too little room it fails, and says how much it needs.
  api.ReleaseStatus(api.ReadOpAttr(attribute, AttributeType::kInts, &first, sizeof(first), &bytes));
  if (bytes == 0) throw std::invalid_argument(name);
  std::vector<std::int64_t> values(bytes / sizeof(first));
  Check(api, api.ReadOpAttr(attribute, AttributeType::kInts, values.data(), bytes, &bytes));
  return values;
}

void Inference::SetOutput(std::size_t index, const InferredType& type) const {
  Shape sizes;
  std::vector<const char*> names;
  for (const Dimension& dimension : type.shape) {
    sizes.push_back(dimension.size);
    names.push_back(dimension.name.c_str());
  }
  TensorInfo* info = nullptr;
  Check(api, api.CreateTensorTypeAndShapeInfo(&info));
  const OwnedInfo owner(info, api.ReleaseTensorTypeAndShapeInfo);
  Check(api, api.SetTensorElementType(info, type.element));
  Check(api, api.SetDimensions(info, sizes.data(), sizes.size()));
  Check(api, api.SetSymbolicDimensions(info, names.data(), names.size()));
  Check(api, api.ShapeInferContext_SetOutputTypeShape(context, index, info));
}

// A dimension can be called unknown only by naming it, and onnxruntime shares buffers between
// equal names. Counting from the clock also keeps clear of names saved by an earlier process.
Dimension FreshDimension() {
  static std::atomic<std::int64_t> next{
      std::chrono::system_clock::now().time_since_epoch().count()};
  return {-1, "splitv_" + std::to_string(next++)};
}

}  // namespace splitv::ort
