// The table through which onnxruntime sees ai.splitv::SplitV on one execution provider.
#pragma once

#include "ort/abi.h"
#include "ort/provider.h"

namespace splitv::ort {

// Sessions keep a pointer to it, so make it static.
class Op {
 public:
  explicit Op(const Provider& provider);

  [[nodiscard]] const OrtCustomOp* handle() const;

  // The shape hook is the one callback that is not handed the API. Until this call it does nothing.
  static void UseApi(const Api& api);

 private:
  static const Provider& ProviderOf(const OrtCustomOp* handle);

  OpTable table_;  // first, so that its address is the Op's
  Provider provider_;
};

}  // namespace splitv::ort
