// SplitV(input: T, size_splits: int64) -> T..., but for the moving of its bytes.
#pragma once

#include <functional>

#include "ort/op.h"
#include "split/layout.h"

namespace splitv {

// Moves the bytes of one call. It may throw, and concurrent runs call it at the same time.
using Copy = std::function<void(const ort::Call&, const Split&)>;

// What an execution provider adds to the parts of the op that all of them share.
struct SplitProvider {
  const char* name;
  // Tensors off the host cannot hold strings or be cut inside a byte. Sizes are always on the host.
  bool on_host;
  Copy (*make_copy)();  // called once for each node of a session; may throw
};

ort::Description DescribeSplitV(const SplitProvider& provider,
                                ort::ElementType element = ort::ElementType::kUndefined);

}  // namespace splitv
