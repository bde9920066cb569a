// SplitV on onnxruntime's CUDA execution provider.
#pragma once

#include "ort/op.h"

namespace splitv::cuda {

ort::Description SplitV();

}  // namespace splitv::cuda
