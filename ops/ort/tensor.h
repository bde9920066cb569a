// Reading onnxruntime's tensors.
#pragma once

#include <cstddef>
#include <memory>

#include "ort/abi.h"
#include "shape.h"

namespace splitv::ort {

using OwnedInfo = std::unique_ptr<TensorInfo, Function<void, TensorInfo*>>;

struct TensorType {
  ElementType element;
  Shape shape;
};

// Spares each TypeOf several allocations from then on. Call it before any session is made.
void UseLaterApi(const LaterApi* api);

TensorType TypeOf(const Api& api, const TensorInfo* info);
TensorType TypeOf(const Api& api, const OrtValue* tensor);

std::byte* DataOf(const Api& api, OrtValue* tensor);
const std::byte* DataOf(const Api& api, const OrtValue* tensor);

// Throws std::invalid_argument for strings, and for a type newer than this library.
std::size_t BitsOf(ElementType element);

}  // namespace splitv::ort
