// What an execution provider adds to the parts of the op that all of them share.
#pragma once

#include <functional>

#include "core/layout.h"
#include "ort/abi.h"

namespace splitv::ort {

// Moves the bytes of one call. It may throw, and concurrent runs call it at the same time.
using Copy = std::function<void(const Api&, OrtKernelContext*, const Split&)>;

struct Provider {
  const char* name;  // such as "CPUExecutionProvider"
  // Tensors off the host cannot hold strings or be cut inside a byte. Sizes are always on the host.
  bool on_host;
  Copy (*make_copy)();  // called once for each node of a session; may throw
};

}  // namespace splitv::ort
