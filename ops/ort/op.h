// Turns the description of an op into the table through which onnxruntime sees it.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "ort/abi.h"
#include "ort/call.h"
#include "ort/inference.h"
#include "ort/node.h"

namespace splitv::ort {

inline constexpr const char* kCpuProvider = "CPUExecutionProvider";
inline constexpr const char* kCudaProvider = "CUDAExecutionProvider";

// One node of a session. It may throw, and concurrent runs call it at the same time.
class Kernel {
 public:
  virtual ~Kernel() = default;
  virtual void Compute(const Call& call) const = 0;
};

struct Argument {
  ElementType type = ElementType::kUndefined;  // which stands for any
  Arity arity = Arity::kRequired;
  MemoryType memory = MemoryType::kDefault;
};

// Descriptions of one name are variants of one op. They may differ in their provider, and in the
// types and memory of their arguments. The first one's `infer_shapes` serves all.
struct Description {
  const char* name;
  const char* provider;
  std::vector<Argument> inputs;
  std::vector<Argument> outputs;
  // onnxruntime ignores what it throws, so the kernel must find the same faults.
  void (*infer_shapes)(const Inference&);
  // A std::invalid_argument from it gains the node's name.
  std::function<std::unique_ptr<Kernel>(const Node&)> make_kernel;
};

// The domain ai.splitv. Sessions borrow it and its ops, so neither is ever freed.
OrtCustomOpDomain* MakeDomain(const ApiBase& base, const Api& api, std::vector<Description> ops);

}  // namespace splitv::ort
