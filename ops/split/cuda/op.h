// SplitV on onnxruntime's CUDA execution provider.
#pragma once

#include <vector>

#include "ort/op.h"

namespace splitv::cuda {

// One op for each element type.
std::vector<ort::Description> SplitV();

}  // namespace splitv::cuda
