#include "matmul/op.h"

#include <memory>

#include "ort/tensor.h"

namespace splitv::matmul {
namespace {

using ort::ElementType;

constexpr std::size_t kInput = 0;
constexpr std::size_t kWeights = 1;
constexpr std::size_t kBias = 2;

Attributes ReadAttributes(const ort::Node& node) {
  return {node.Ints("starts"), node.Ints("depths"), node.Ints("widths"), node.Int("activation"),
          node.Float("alpha")};
}

// The signature has made onnxruntime check the type.
const float* FloatsOf(const ort::Api& api, const OrtValue* tensor) {
  return reinterpret_cast<const float*>(DataOf(api, tensor));
}

class MatMulKernel final : public ort::Kernel {
 public:
  MatMulKernel(const ort::Node& node, Prepare prepare) : layout_(MakeLayout(ReadAttributes(node))) {
    const OrtValue* weights = node.ConstantInput(kWeights);
    const OrtValue* bias = node.ConstantInput(kBias);
    if (weights == nullptr || bias == nullptr) {
      multiply_ = prepare(layout_, nullptr);
      return;
    }
    const Parameters constants = Checked(node.api, weights, bias);
    constant_ = true;
    constant_bias_ = constants.bias != nullptr;
    multiply_ = prepare(layout_, &constants);
  }

  void Compute(const ort::Call& call) const override {
    const Parameters parameters = ReadParameters(call);
    const OrtValue* input = call.Input(kInput);
    Shape shape = TypeOf(call.api, input).shape;
    const std::size_t rows = CheckInput(layout_, shape);
    const auto columns = static_cast<std::size_t>(shape.back());
    shape.back() = static_cast<std::int64_t>(layout_.width);
    OrtValue* output = call.Output(0, shape.data(), shape.size());
    if (rows == 0 || output == nullptr) return;
    multiply_(call, {FloatsOf(call.api, input), rows, columns, parameters,
                     reinterpret_cast<float*>(DataOf(call.api, output))});
  }

 private:
  Parameters Checked(const ort::Api& api, const OrtValue* weights, const OrtValue* bias) const {
    CheckWeights(layout_, TypeOf(api, weights).shape);
    const bool biased = CheckBias(layout_, TypeOf(api, bias).shape);
    return {FloatsOf(api, weights), biased ? FloatsOf(api, bias) : nullptr};
  }

  [[nodiscard]] Parameters ReadParameters(const ort::Call& call) const {
    const OrtValue* weights = call.Input(kWeights);
    const OrtValue* bias = call.Input(kBias);
    if (!constant_) return Checked(call.api, weights, bias);
    return {FloatsOf(call.api, weights), constant_bias_ ? FloatsOf(call.api, bias) : nullptr};
  }

  Layout layout_;
  bool constant_ = false;  // the parameters were checked once, at load
  bool constant_bias_ = false;
  Multiply multiply_;
};

void InferShapes(const ort::Inference& inference) {
  ort::InferredType type = inference.Input(kInput);
  if (type.shape.empty()) return;
  type.shape.back() = {TotalWidth(inference.Ints("widths")), ""};
  inference.SetOutput(0, type);
}

}  // namespace

ort::Description Describe(const char* provider, Prepare prepare) {
  constexpr ort::Argument kFloats{ElementType::kFloat};
  return {
      "SplitMatMul",
      provider,
      {kFloats, kFloats, kFloats},
      {kFloats},
      InferShapes,
      [prepare](const ort::Node& node) { return std::make_unique<MatMulKernel>(node, prepare); }};
}

}  // namespace splitv::matmul
