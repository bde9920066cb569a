// SplitV on onnxruntime's CUDA execution provider.
#pragma once

#include "cuda/problem.h"  // IWYU pragma: export
#include "ort/abi.h"

namespace splitv::cuda {

// Calls nothing of CUDA, so it can be registered on a machine without a driver.
const OrtCustomOp* CustomOp();

}  // namespace splitv::cuda
