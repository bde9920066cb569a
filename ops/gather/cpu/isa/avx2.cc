#include "gather/cpu/ids.h"
#include "gather/cpu/kernels.h"
#include "simd/processor.h"

#ifdef SPLITV_X86
#include "simd/floats/avx2.h"

SPLITV_BEGIN_TARGET("avx2,fma,f16c")
#include "gather/cpu/rows.h"

namespace splitv::gather {

const Kernels kAvx2Kernels{ChooseCopy<simd::Avx2>, ChoosePool<simd::Avx2, 8>};

}  // namespace splitv::gather
SPLITV_END_TARGET
#endif
