#include "matmul/cpu/activations.h"
#include "matmul/cpu/panel.h"
#include "matmul/cpu/products.h"
#include "simd/floats/plain.h"

namespace splitv::matmul {

const Kernels kPortableKernels{Choose<simd::Plain<4>, 1, 4, 4>,
                               {DotPanels<simd::Plain<4>>, 1},
                               Activations<simd::Plain<4>>::Apply};

}  // namespace splitv::matmul
