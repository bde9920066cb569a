#pragma once

#include <vector>

#include "ort/op.h"

namespace splitv::cuda {

// All our ops on the CUDA provider. It calls nothing of CUDA, so it needs no driver.
std::vector<ort::Description> Ops();

}  // namespace splitv::cuda
