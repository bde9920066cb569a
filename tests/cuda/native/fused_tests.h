#pragma once

#include <cuda_runtime_api.h>

#include <map>
#include <string>

namespace splitv::cuda {

using Tests = std::map<std::string, void (*)(cudaStream_t)>;

// The device tests of SplitGather and SplitMatMul, by name.
Tests FusedTests();

}  // namespace splitv::cuda
