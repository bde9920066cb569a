// The unit of work of SplitMatMul's CPU kernels: as many of a layer's columns as registers hold.
#pragma once

#include <cstddef>
#include <cstdint>

#include "matmul/layout.h"

namespace splitv::matmul {

struct Panel {
  std::uint32_t start;
  std::uint32_t depth;
  std::uint32_t output;
  std::uint32_t width;
};

// Some panels that one kernel takes, over some rows.
struct Work {
  const Panel* panels;
  std::size_t count;
  // For each panel, the bias and then the rows of its matrix, all padded to the kernel's width.
  const float* packed;
  const float* input;
  std::size_t input_stride;
  float* output;
  std::size_t output_stride;
  std::size_t rows;
  float floor;  // no result lies below it, which makes Relu free
};

struct Kernel {
  void (*run)(const Work&);
  std::size_t width;
};

// What one instruction set offers.
struct Kernels {
  // The narrowest that holds `width` columns, or else the widest.
  Kernel (*choose)(std::size_t width);
  // For one column of a deep layer, with its vectors along the depth.
  Kernel dot;
  // In place, for activations other than Relu.
  void (*activate)(Activation activation, float alpha, float* values, std::size_t count);
};

extern const Kernels kAvx512Kernels;
extern const Kernels kAvx2Kernels;
extern const Kernels kNeonKernels;
extern const Kernels kPortableKernels;

}  // namespace splitv::matmul
