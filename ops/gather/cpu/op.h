// SplitGather on onnxruntime's CPU execution provider.
#pragma once

#include "ort/op.h"

namespace splitv::cpu {

ort::Description SplitGather();

}  // namespace splitv::cpu
