// SplitV on onnxruntime's CPU execution provider.
#pragma once

#include "ort/op.h"

namespace splitv::cpu {

ort::Description SplitV();

}  // namespace splitv::cpu
