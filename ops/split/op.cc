#include "split/op.h"

#include <algorithm>
#include <climits>
#include <cstring>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "ort/tensor.h"
#include "split/elements.h"

namespace splitv {
namespace {

using ort::Api;
using ort::ElementType;
using ort::TensorType;

Sizes ReadSizes(const Api& api, const OrtValue* tensor) {
  const TensorType type = TypeOf(api, tensor);
  if (type.element != ElementType::kInt64) throw std::invalid_argument("size_splits must be int64");
  if (type.shape.size() != 1) {
    throw std::invalid_argument("size_splits must have rank 1, got rank " +
                                std::to_string(type.shape.size()));
  }
  Sizes sizes(static_cast<std::size_t>(type.shape[0]));
  if (!sizes.empty()) {
    std::memcpy(sizes.data(), DataOf(api, tensor), sizes.size() * sizeof(sizes[0]));
  }
  return sizes;
}

// An output that the node leaves unnamed is null.
std::vector<OrtValue*> AllocateOutputs(const ort::Call& call, Shape& shape, const Layout& layout) {
  std::vector<OrtValue*> outputs(layout.sizes.size());
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    shape[layout.axis] = layout.sizes[i];
    outputs[i] = call.Output(i, shape.data(), shape.size());
  }
  return outputs;
}

bool CutsInsideBytes(const Layout& layout, std::size_t bits) {
  return bits < CHAR_BIT &&
         std::any_of(
             layout.sizes.begin(), layout.sizes.end(),
             [&](std::int64_t size) {
               return static_cast<std::size_t>(size) * layout.inner * bits % CHAR_BIT != 0;
             });
}

Split InBytes(const Api& api, const Tensors& tensors, const Layout& layout, std::size_t bits) {
  Split split{DataOf(api, tensors.input), layout.rows, 0, {}};
  split.pieces.reserve(layout.sizes.size());
  for (std::size_t i = 0; i < layout.sizes.size(); ++i) {
    const std::size_t count = static_cast<std::size_t>(layout.sizes[i]) * layout.inner;
    const std::size_t width =
        bits < CHAR_BIT ? count / (CHAR_BIT / bits) : count * (bits / CHAR_BIT);
    if (width != 0 && tensors.outputs[i] != nullptr) {
      split.pieces.push_back({DataOf(api, tensors.outputs[i]), split.row_bytes, width});
    }
    split.row_bytes += width;
  }
  return split;
}

void RequireHost(bool on_host, const char* task) {
  if (!on_host) {
    throw std::invalid_argument(std::string("SplitV can ") + task +
                                " only on the CPU: run this model with CPUExecutionProvider");
  }
}

class SplitKernel final : public ort::Kernel {
 public:
  SplitKernel(const ort::Node& node, const SplitProvider& provider)
      : split_dim_(node.Int("split_dim")),
        num_split_(node.Int("num_split")),
        on_host_(provider.on_host),
        copy_(provider.make_copy()) {
    CheckNumSplit(num_split_);
    if (const std::size_t outputs = node.OutputCount();
        static_cast<std::int64_t>(outputs) != num_split_) {
      throw std::invalid_argument("it has " + std::to_string(outputs) +
                                  " outputs, but num_split is " + std::to_string(num_split_));
    }
  }

  void Compute(const ort::Call& call) const override {
    const Api& api = call.api;
    const OrtValue* input = call.Input(0);
    TensorType type = TypeOf(api, input);
    const Layout layout =
        MakeLayout(type.shape, ReadSizes(api, call.Input(1)), split_dim_, num_split_);
    const Tensors tensors{input, AllocateOutputs(call, type.shape, layout)};
    if (layout.rows == 0) return;

    if (type.element == ElementType::kString) {
      RequireHost(on_host_, "split strings");
      SplitStrings(api, tensors, layout);
    } else if (const std::size_t bits = BitsOf(type.element); CutsInsideBytes(layout, bits)) {
      RequireHost(on_host_, "cut packed elements inside a byte");
      SplitPacked(api, tensors, layout, bits);
    } else if (const Split split = InBytes(api, tensors, layout, bits); !split.pieces.empty()) {
      copy_(call, split);
    }
  }

 private:
  std::int64_t split_dim_;
  std::int64_t num_split_;
  bool on_host_;
  Copy copy_;
};

// Gives each output the input's type, and its dimensions off the axis.
void InferShapes(const ort::Inference& inference) {
  // Outputs cannot be counted here, and with too large a num_split older releases abort.
  if (inference.release < 128) return;
  ort::InferredType type = inference.Input(0);
  if (type.shape.empty()) return;
  const std::size_t axis = ResolveAxis(inference.Int("split_dim"), type.shape.size());
  const std::int64_t num_split = inference.Int("num_split");
  for (std::int64_t i = 0; i < num_split; ++i) {
    type.shape[axis] = ort::FreshDimension();
    inference.SetOutput(static_cast<std::size_t>(i), type);
  }
}

}  // namespace

ort::Description DescribeSplitV(const SplitProvider& provider, ElementType element) {
  const auto sizes_memory =
      provider.on_host ? ort::MemoryType::kDefault : ort::MemoryType::kHostInput;
  return {
      "SplitV",
      provider.name,
      {{element}, {ElementType::kInt64, ort::Arity::kRequired, sizes_memory}},
      {{element, ort::Arity::kVariadic}},
      InferShapes,
      [provider](const ort::Node& node) { return std::make_unique<SplitKernel>(node, provider); }};
}

}  // namespace splitv
