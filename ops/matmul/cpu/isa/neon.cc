#include "matmul/cpu/panel.h"
#include "simd/processor.h"

#ifdef SPLITV_NEON
#include "matmul/cpu/activations.h"
#include "matmul/cpu/products.h"
#include "simd/floats/neon.h"

namespace splitv::matmul {

const Kernels kNeonKernels{
    Choose<simd::Neon, 1, 8, 8, 6, 4>, {DotPanels<simd::Neon>, 1}, Activations<simd::Neon>::Apply};

}  // namespace splitv::matmul
#endif
