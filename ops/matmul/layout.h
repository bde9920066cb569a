// The arguments of SplitMatMul, checked. docs/operator.md says what they mean.
// Each function throws std::invalid_argument.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "attributes.h"
#include "shape.h"

namespace splitv::matmul {

// As the node holds them.
struct Attributes {
  Ints starts, depths, widths;
  std::int64_t activation;
  float alpha;
};

// These numbers are stored in models.
enum class Activation : std::uint8_t {
  kNone = 0,
  kRelu = 1,
  kSigmoid = 2,
  kTanh = 3,
  kLeakyRelu = 4,
  kGelu = 5,
  kGeluTanh = 6,
  kSilu = 7,
};

struct Layer {
  std::uint32_t start;   // the first column that it reads
  std::uint32_t depth;   // how many it reads
  std::uint32_t output;  // the first column that it writes, and its first element of the bias
  std::uint32_t width;   // how many it writes
  std::size_t weights;   // the first element of its [depth, width] matrix
};

struct Layout {
  std::vector<Layer> layers;  // in the output's order
  Activation activation;
  float alpha;
  std::size_t columns;       // the least that the input must have
  std::size_t width;         // of the output
  std::size_t weight_count;  // of all the matrices
};

Layout MakeLayout(const Attributes& attributes);

struct Parameters {
  const float* weights;
  const float* bias;  // null when there is none
};

// The work of one call: at least one row, and everything that the Layout reads is within bounds.
struct Problem {
  const float* input;
  std::size_t rows;
  std::size_t columns;
  Parameters parameters;
  float* output;
};

void CheckWeights(const Layout& layout, const Shape& shape);

// Returns whether there is a bias.
bool CheckBias(const Layout& layout, const Shape& shape);

// Returns the product of the dimensions before the last.
std::size_t CheckInput(const Layout& layout, const Shape& shape);

}  // namespace splitv::matmul
