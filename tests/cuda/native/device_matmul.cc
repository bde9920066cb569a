#include "device_matmul.h"

#include <algorithm>
#include <cmath>

namespace splitv::cuda {
namespace {

constexpr float kAlpha = 0.25F;

// Where each tensor starts among the made-up values.
constexpr std::uint64_t kWeights = std::uint64_t{1} << 40U;
constexpr std::uint64_t kBias = 2 * kWeights;

// A multiple of 1/8 in [-1, 1], so sums of products are exact in any order.
float Eighths(std::uint64_t index) { return static_cast<float>((Mix(index) % 17) - 8) / 8; }

void UploadEighths(std::byte* to, std::uint64_t first, std::size_t count, cudaStream_t stream) {
  std::vector<float> values(count);
  for (std::size_t i = 0; i < count; ++i) values[i] = Eighths(first + i);
  Upload(to, values.data(), count * sizeof(float), stream);
}

matmul::Layout LayoutOf(const MatMulCase& shape) {
  Ints starts{0};
  for (const std::int64_t depth : shape.depths) starts.push_back(starts.back() + depth);
  starts.pop_back();
  return matmul::MakeLayout(
      {starts, shape.depths, shape.widths, static_cast<std::int64_t>(shape.activation), kAlpha});
}

double Activate(matmul::Activation activation, double x) {
  const double sigmoid = (1 + std::tanh(x / 2)) / 2;
  const double inner = std::sqrt(2 / std::acos(-1.0)) * (x + (0.044715 * x * x * x));
  const double each[] = {x,
                         std::max(x, 0.0),
                         sigmoid,
                         std::tanh(x),
                         std::max(x, kAlpha * x),
                         x * (1 + std::erf(x / std::sqrt(2.0))) / 2,
                         x * (1 + std::tanh(inner)) / 2,
                         x * sigmoid};
  return each[static_cast<std::size_t>(activation)];
}

}  // namespace

DeviceMatMul::DeviceMatMul(const MatMulCase& shape, cudaStream_t stream)
    : stream_(stream),
      layout_(LayoutOf(shape)),
      output_(shape.rows, layout_.width, shape.output_shift, stream),
      weights_(layout_.weight_count * sizeof(float), 0),
      bias_(layout_.width * sizeof(float), 0) {
  const std::size_t columns = layout_.columns + shape.unused_columns;
  input_ = {((shape.rows * columns) - shape.unused_columns) * sizeof(float), 0};
  UploadEighths(weights_.data(), kWeights, layout_.weight_count, stream);
  UploadEighths(bias_.data(), kBias, layout_.width, stream);
  const auto floats = [](const Buffer& buffer) { return reinterpret_cast<float*>(buffer.data()); };
  problem_ = {floats(input_),
              shape.rows,
              columns,
              {floats(weights_), shape.biased ? floats(bias_) : nullptr},
              output_.data()};
  Refill();
}

void DeviceMatMul::Refill() {
  phase_ += 1009;
  const std::size_t rows_at_once = problem_.columns == layout_.columns ? problem_.rows : 1;
  for (std::size_t row = 0; row < problem_.rows; row += rows_at_once) {
    const std::size_t first = row * problem_.columns;
    UploadEighths(input_.data() + (first * sizeof(float)), phase_ + first,
                  rows_at_once * layout_.columns, stream_);
  }
  output_.Clear();
}

void DeviceMatMul::Verify(std::size_t step) const {
  const auto expected = [&](std::size_t row) {
    std::vector<double> values;
    for (const matmul::Layer& layer : layout_.layers) {
      const std::uint64_t input = phase_ + (row * problem_.columns) + layer.start;
      for (std::size_t i = 0; i < layer.width; ++i) {
        double sum = problem_.parameters.bias == nullptr ? 0 : Eighths(kBias + layer.output + i);
        for (std::size_t k = 0; k < layer.depth; ++k) {
          sum += Eighths(input + k) * Eighths(kWeights + layer.weights + (k * layer.width) + i);
        }
        values.push_back(Activate(layout_.activation, sum));
      }
    }
    return values;
  };
  output_.Verify(expected, step);
}

}  // namespace splitv::cuda
