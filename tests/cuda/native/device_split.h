// A split with its own device memory, which can say whether its outputs are right.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <vector>

#include "device.h"
#include "split/layout.h"

namespace splitv::cuda {

// In bytes. The shifts move the input and the outputs off an aligned address.
struct Case {
  std::size_t rows = 1;
  std::vector<std::size_t> widths;
  std::size_t input_shift = 0;
  std::size_t output_shift = 0;
  bool odd_pieces_unwanted = false;
};

class DeviceSplit {
 public:
  DeviceSplit(const Case& shape, cudaStream_t stream);

  [[nodiscard]] const Split& split() const { return split_; }

  // Gives the input other bytes, and wipes the outputs.
  void Refill();

  // Throws unless every output holds its columns of the input, and its surroundings are untouched.
  void Verify() const;

 private:
  void VerifyPiece(const Piece& piece) const;

  cudaStream_t stream_;
  std::size_t output_shift_;
  Buffer input_;
  std::vector<Buffer> outputs_;
  Split split_;
  std::size_t phase_ = 0;
};

}  // namespace splitv::cuda
