#include "matmul/layout.h"

#include <algorithm>
#include <stdexcept>
#include <string>

namespace splitv::matmul {
namespace {

std::size_t LengthOf(const char* name, const Shape& shape) {
  if (shape.size() != 1) {
    throw std::invalid_argument(std::string(name) + " must have rank 1, got rank " +
                                std::to_string(shape.size()));
  }
  return static_cast<std::size_t>(shape[0]);
}

}  // namespace

Layout MakeLayout(const Attributes& attributes) {
  const std::size_t count = attributes.widths.size();
  TotalWidth(attributes.widths);
  CheckList("starts", attributes.starts, count, 0, kMostColumns);
  CheckList("depths", attributes.depths, count, 1, kMostColumns);
  CheckRange("activation", attributes.activation, 0, static_cast<std::int64_t>(Activation::kSilu));

  Layout layout{{}, static_cast<Activation>(attributes.activation), attributes.alpha, 0, 0, 0};
  for (std::size_t i = 0; i < count; ++i) {
    const auto narrow = [&](const Ints& values) { return static_cast<std::uint32_t>(values[i]); };
    const Layer layer{narrow(attributes.starts), narrow(attributes.depths),
                      static_cast<std::uint32_t>(layout.width), narrow(attributes.widths),
                      layout.weight_count};
    layout.layers.push_back(layer);
    layout.columns = std::max(layout.columns, std::size_t{layer.start} + layer.depth);
    layout.width += layer.width;
    layout.weight_count += std::size_t{layer.depth} * layer.width;
  }
  return layout;
}

void CheckWeights(const Layout& layout, const Shape& shape) {
  if (const std::size_t length = LengthOf("weights", shape); length != layout.weight_count) {
    throw std::invalid_argument("weights has " + std::to_string(length) +
                                " elements, but the layers have " +
                                std::to_string(layout.weight_count));
  }
}

bool CheckBias(const Layout& layout, const Shape& shape) {
  const std::size_t length = LengthOf("bias", shape);
  if (length != 0 && length != layout.width) {
    throw std::invalid_argument("bias has " + std::to_string(length) +
                                " elements, but needs none or " + std::to_string(layout.width));
  }
  return length != 0;
}

std::size_t CheckInput(const Layout& layout, const Shape& shape) {
  if (shape.empty()) throw std::invalid_argument("the input must have rank 1 or more, got rank 0");
  if (static_cast<std::size_t>(shape.back()) < layout.columns) {
    throw std::invalid_argument("the layers read " + std::to_string(layout.columns) +
                                " columns, but the input's last dimension is " +
                                std::to_string(shape.back()));
  }
  std::size_t rows = 1;
  for (std::size_t i = 0; i + 1 < shape.size(); ++i) rows *= static_cast<std::size_t>(shape[i]);
  return rows;
}

}  // namespace splitv::matmul
