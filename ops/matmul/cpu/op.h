// SplitMatMul on onnxruntime's CPU execution provider.
#pragma once

#include "ort/op.h"

namespace splitv::cpu {

ort::Description SplitMatMul();

}  // namespace splitv::cpu
