// SplitV on onnxruntime's CPU execution provider.
#pragma once

#include "ort/abi.h"

namespace splitv::cpu {

const OrtCustomOp* CustomOp();

}  // namespace splitv::cpu
