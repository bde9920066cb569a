// The engine's kernels for each instruction set.
#pragma once

#include "simd/isa.h"
#include "simd/processor.h"
#include "split/cpu/step.h"

namespace splitv::cpu {

extern const Kernels kAvx512Kernels;
extern const Kernels kAvx2Kernels;
extern const Kernels kNeonKernels;
extern const Kernels kPortableKernels;

const Kernels& KernelsFor(simd::Isa isa);

}  // namespace splitv::cpu
