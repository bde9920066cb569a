// SplitMatMul(input, weights, bias) -> output, all float, but for the products themselves.
#pragma once

#include <functional>

#include "matmul/layout.h"
#include "ort/op.h"

namespace splitv::matmul {

// Fills the output of one call. It may throw, and concurrent runs call it at the same time.
using Multiply = std::function<void(const ort::Call&, const Problem&)>;

// Called once for each node of a session. The Layout outlives the result. `constants` is null
// unless the weights and the bias are both the same in every run; keep no pointer from it.
using Prepare = Multiply (*)(const Layout&, const Parameters* constants);

ort::Description Describe(const char* provider, Prepare prepare);

}  // namespace splitv::matmul
