#include "gather/cpu/kernels.h"
#include "gather/cpu/rows.h"
#include "simd/floats/plain.h"

namespace splitv::gather {

const Kernels kPortableKernels{ChooseCopy<simd::Plain<4>>, ChoosePool<simd::Plain<4>, 1>};

}  // namespace splitv::gather
