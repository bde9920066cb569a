#include "matmul/cpu/panel.h"
#include "simd/processor.h"

#ifdef SPLITV_X86
#include "simd/floats/avx512.h"

SPLITV_BEGIN_TARGET("avx2,fma,f16c,avx512f,avx512bw,avx512vl")
#include "matmul/cpu/activations.h"
#include "matmul/cpu/products.h"

namespace splitv::matmul {
namespace {

using simd::Avx512;

Kernel ChooseEither(std::size_t width) {
  return width <= Avx512::Narrower::kLanes ? Choose<Avx512::Narrower, 1, 8>(width)
                                           : Choose<Avx512, 1, 8, 8, 8, 6>(width);
}

}  // namespace

const Kernels kAvx512Kernels{
    ChooseEither, {DotPanels<Avx512::Narrower>, 1}, Activations<Avx512>::Apply};

}  // namespace splitv::matmul
SPLITV_END_TARGET
#endif
