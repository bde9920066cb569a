#include "ort/tensor.h"

#include <stdexcept>
#include <string>

#include "ort/status.h"

namespace splitv::ort {
namespace {

const LaterApi* later_api = nullptr;

}  // namespace

void UseLaterApi(const LaterApi* api) { later_api = api; }

TensorType TypeOf(const Api& api, const TensorInfo* info) {
  TensorType type{};
  std::size_t rank = 0;
  Check(api, api.GetTensorElementType(info, &type.element));
  Check(api, api.GetDimensionsCount(info, &rank));
  type.shape.resize(rank);
  Check(api, api.GetDimensions(info, type.shape.data(), rank));
  return type;
}

TensorType TypeOf(const Api& api, const OrtValue* tensor) {
  if (later_api != nullptr) {
    ElementType element{};
    const std::int64_t* dimensions = nullptr;
    std::size_t rank = 0;
    Check(api, later_api->GetTensorElementTypeAndShapeDataReference(tensor, &element, &dimensions,
                                                                    &rank));
    return {element, Shape(dimensions, dimensions + rank)};
  }
  TensorInfo* info = nullptr;
  Check(api, api.GetTensorTypeAndShape(tensor, &info));
  const OwnedInfo owner(info, api.ReleaseTensorTypeAndShapeInfo);
  return TypeOf(api, info);
}

std::byte* DataOf(const Api& api, OrtValue* tensor) {
  void* data = nullptr;
  Check(api, api.GetTensorMutableData(tensor, &data));
  return static_cast<std::byte*>(data);
}

const std::byte* DataOf(const Api& api, const OrtValue* tensor) {
  // This version of the API has no read-only accessor.
  return DataOf(api, const_cast<OrtValue*>(tensor));
}

std::size_t BitsOf(ElementType element) {
  switch (element) {
    case ElementType::kUint4:
    case ElementType::kInt4:
    case ElementType::kFloat4E2M1:
      return 4;
    case ElementType::kBool:
    case ElementType::kUint8:
    case ElementType::kInt8:
    case ElementType::kFloat8E4M3Fn:
    case ElementType::kFloat8E4M3Fnuz:
    case ElementType::kFloat8E5M2:
    case ElementType::kFloat8E5M2Fnuz:
      return 8;
    case ElementType::kUint16:
    case ElementType::kInt16:
    case ElementType::kFloat16:
    case ElementType::kBfloat16:
      return 16;
    case ElementType::kUint32:
    case ElementType::kInt32:
    case ElementType::kFloat:
      return 32;
    case ElementType::kUint64:
    case ElementType::kInt64:
    case ElementType::kDouble:
    case ElementType::kComplex64:
      return 64;
    case ElementType::kComplex128:
      return 128;
    default:
      throw std::invalid_argument("SplitV does not know onnxruntime's element type " +
                                  std::to_string(static_cast<int>(element)) +
                                  ": cast the input to another type, or upgrade splitv-onnx");
  }
}

}  // namespace splitv::ort
