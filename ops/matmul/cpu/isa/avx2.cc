#include "matmul/cpu/panel.h"
#include "simd/processor.h"

#ifdef SPLITV_X86
#include "simd/floats/avx2.h"

SPLITV_BEGIN_TARGET("avx2,fma,f16c")
#include "matmul/cpu/activations.h"
#include "matmul/cpu/products.h"

namespace splitv::matmul {

const Kernels kAvx2Kernels{
    Choose<simd::Avx2, 1, 8, 6>, {DotPanels<simd::Avx2>, 1}, Activations<simd::Avx2>::Apply};

}  // namespace splitv::matmul
SPLITV_END_TARGET
#endif
