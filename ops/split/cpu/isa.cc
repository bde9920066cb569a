#include "split/cpu/isa.h"

namespace splitv::cpu {

const Kernels& KernelsFor([[maybe_unused]] simd::Isa isa) {
#ifdef SPLITV_X86
  if (isa == simd::Isa::kAvx512 && simd::ThisProcessor().vbmi) return kAvx512Kernels;
  if (isa == simd::Isa::kAvx512 || isa == simd::Isa::kAvx2) return kAvx2Kernels;
#endif
#ifdef SPLITV_NEON
  if (isa == simd::Isa::kNeon) return kNeonKernels;
#endif
  return kPortableKernels;
}

}  // namespace splitv::cpu
