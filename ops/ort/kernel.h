// One SplitV node of a session: checks its arguments, allocates its outputs and has them filled.
#pragma once

#include <cstdint>

#include "ort/abi.h"
#include "ort/provider.h"

namespace splitv::ort {

class Kernel {
 public:
  Kernel(const Api& api, const OrtKernelInfo* info, const Provider& provider);

  [[nodiscard]] const Api& api() const { return api_; }
  void Compute(OrtKernelContext* context) const;

 private:
  const Api& api_;
  std::int64_t split_dim_ = 0;
  std::int64_t num_split_ = 0;
  bool on_host_;
  Copy copy_;
};

}  // namespace splitv::ort
