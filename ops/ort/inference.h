// Shape inference for a node whose outputs have no value_info. It sees no tensor's values.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "ort/abi.h"

namespace splitv::ort {

struct Dimension {
  std::int64_t size = -1;  // negative when unknown
  std::string name;        // equal names promise equal sizes
};

// An unknown rank looks like rank 0.
struct InferredType {
  ElementType element;
  std::vector<Dimension> shape;
};

struct Inference {
  const Api& api;
  const OrtShapeInferContext* context;
  long release;  // of onnxruntime: 128 for 1.28

  // Every unknown dimension of it has a name.
  [[nodiscard]] InferredType Input(std::size_t index) const;
  [[nodiscard]] std::int64_t Int(const char* name) const;
  [[nodiscard]] std::vector<std::int64_t> Ints(const char* name) const;

  // Past the node's last output this throws, or before onnxruntime 1.28 aborts the process.
  void SetOutput(std::size_t index, const InferredType& type) const;
};

// An unknown dimension that equals no other.
Dimension FreshDimension();

}  // namespace splitv::ort
