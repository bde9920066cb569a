#include "ort/kernel.h"

#include <algorithm>
#include <climits>
#include <cstring>
#include <stdexcept>
#include <string>
#include <vector>

#include "ort/elements.h"
#include "ort/status.h"
#include "ort/tensor.h"

namespace splitv::ort {
namespace {

std::int64_t ReadAttribute(const Api& api, const OrtKernelInfo* info, const char* name) {
  std::int64_t value = 0;
  if (OrtStatus* status = api.KernelInfoGetAttribute_int64(info, name, &value)) {
    api.ReleaseStatus(status);
    throw std::invalid_argument(std::string("it needs the integer attribute ") + name);
  }
  return value;
}

void CheckOutputCount(const Api& api, const OrtKernelInfo* info, std::int64_t num_split) {
  std::size_t outputs = 0;
  Check(api, api.KernelInfo_GetOutputCount(info, &outputs));
  if (static_cast<std::int64_t>(outputs) != num_split) {
    throw std::invalid_argument("it has " + std::to_string(outputs) +
                                " outputs, but num_split is " + std::to_string(num_split));
  }
}

std::string NodeName(const Api& api, const OrtKernelInfo* info) {
  std::size_t capacity = 0;
  Check(api, api.KernelInfo_GetNodeName(info, nullptr, &capacity));
  std::vector<char> name(capacity);
  Check(api, api.KernelInfo_GetNodeName(info, name.data(), &capacity));
  return name.data();
}

const OrtValue* Input(const Api& api, const OrtKernelContext* context, std::size_t index) {
  const OrtValue* value = nullptr;
  Check(api, api.KernelContext_GetInput(context, index, &value));
  if (value == nullptr) throw std::invalid_argument("SplitV needs an input and size_splits");
  return value;
}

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
std::vector<OrtValue*> AllocateOutputs(const Api& api, OrtKernelContext* context, Shape& shape,
                                       const Layout& layout) {
  std::vector<OrtValue*> outputs(layout.sizes.size());
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    shape[layout.axis] = layout.sizes[i];
    Check(api, api.KernelContext_GetOutput(context, i, shape.data(), shape.size(), &outputs[i]));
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

}  // namespace

Kernel::Kernel(const Api& api, const OrtKernelInfo* info, const Provider& provider)
    : api_(api), on_host_(provider.on_host), copy_(provider.make_copy()) {
  try {
    split_dim_ = ReadAttribute(api, info, "split_dim");
    num_split_ = ReadAttribute(api, info, "num_split");
    CheckNumSplit(num_split_);
    CheckOutputCount(api, info, num_split_);
  } catch (const std::invalid_argument& error) {
    // onnxruntime names the node for a fault in a run, but not for one here.
    throw std::invalid_argument("SplitV node '" + NodeName(api, info) + "': " + error.what());
  }
}

void Kernel::Compute(OrtKernelContext* context) const {
  const OrtValue* input = Input(api_, context, 0);
  TensorType type = TypeOf(api_, input);
  const Layout layout =
      MakeLayout(type.shape, ReadSizes(api_, Input(api_, context, 1)), split_dim_, num_split_);
  const Tensors tensors{input, AllocateOutputs(api_, context, type.shape, layout)};
  if (layout.rows == 0) return;

  if (type.element == ElementType::kString) {
    RequireHost(on_host_, "split strings");
    SplitStrings(api_, tensors, layout);
  } else if (const std::size_t bits = BitsOf(type.element); CutsInsideBytes(layout, bits)) {
    RequireHost(on_host_, "cut packed elements inside a byte");
    SplitPacked(api_, tensors, layout, bits);
  } else if (const Split split = InBytes(api_, tensors, layout, bits); !split.pieces.empty()) {
    copy_(api_, context, split);
  }
}

}  // namespace splitv::ort
