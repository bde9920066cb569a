// SplitGather(ids, table, offsets) -> float, but for the lookups themselves.
#pragma once

#include <functional>

#include "gather/layout.h"
#include "ort/op.h"

namespace splitv::gather {

// Fills the output of one call. It may throw, and concurrent runs call it at the same time.
using LookUp = std::function<void(const ort::Call&, const Problem&)>;

// Called once for each node of a session. The Layout outlives the result.
using Prepare = LookUp (*)(const Layout&);

ort::Description Describe(const char* provider, Prepare prepare);

}  // namespace splitv::gather
