#include "gather/cpu/kernels.h"
#include "simd/processor.h"

#ifdef SPLITV_NEON
#include "gather/cpu/rows.h"
#include "simd/floats/neon.h"

namespace splitv::gather {

const Kernels kNeonKernels{ChooseCopy<simd::Neon>, ChoosePool<simd::Neon, 8>};

}  // namespace splitv::gather
#endif
