// Shape inference for a node whose outputs have no value_info.
#pragma once

#include "ort/abi.h"

namespace splitv::ort {

// Gives each output the input's type, and its dimensions off the axis. The hook cannot see the
// sizes. onnxruntime ignores its errors; the kernel reports the same faults later.
void InferShapes(const Api& api, const OrtShapeInferContext* context);

// The hook cannot count a node's outputs either, so it trusts num_split. Before 1.28, onnxruntime
// aborts the process when that is too large.
bool ShapeHookIsSafe(const char* onnxruntime_version);

}  // namespace splitv::ort
