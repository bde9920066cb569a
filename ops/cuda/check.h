#pragma once

#include <cuda_runtime_api.h>

#include <stdexcept>
#include <string>

namespace splitv::cuda {

// Throws std::runtime_error, saying that `step` failed and why.
inline void Check(cudaError_t error, const char* step) {
  if (error != cudaSuccess) {
    throw std::runtime_error(std::string(step) + " failed with " + cudaGetErrorName(error) + ": " +
                             cudaGetErrorString(error));
  }
}

}  // namespace splitv::cuda
