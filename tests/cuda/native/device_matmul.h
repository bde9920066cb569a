// A SplitMatMul with its own device memory, which can say whether its output is right.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <vector>

#include "device.h"
#include "fused_output.h"
#include "matmul/cuda/plan.h"

namespace splitv::cuda {

struct MatMulCase {
  std::size_t rows = 1;
  Ints widths;
  Ints depths;
  matmul::Activation activation = matmul::Activation::kNone;
  bool biased = true;
  std::size_t output_shift = 0;
  std::size_t unused_columns = 0;  // at the end of each row; allocated, but never touched
};

class DeviceMatMul {
 public:
  DeviceMatMul(const MatMulCase& shape, cudaStream_t stream);

  [[nodiscard]] const matmul::Layout& layout() const { return layout_; }
  [[nodiscard]] const matmul::Problem& problem() const { return problem_; }

  // Gives it another input, and wipes the output.
  void Refill();
  void Verify(std::size_t step = 1) const;

 private:
  cudaStream_t stream_;
  matmul::Layout layout_;
  FusedOutput output_;
  Buffer input_, weights_, bias_;
  matmul::Problem problem_{};
  std::uint64_t phase_ = 0;
};

}  // namespace splitv::cuda
