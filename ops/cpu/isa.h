// The instruction sets that the engine has kernels for, and the choice among them.
#pragma once

#include <vector>

#include "cpu/processor.h"
#include "cpu/step.h"

namespace splitv::cpu {

extern const Kernels kAvx512Kernels;
extern const Kernels kAvx2Kernels;
extern const Kernels kNeonKernels;
extern const Kernels kPortableKernels;

struct Isa {
  const char* name;
  const Kernels* kernels;
};

// Those that this processor runs, the fastest first.
std::vector<Isa> SupportedIsas();

// The one that SPLITV_ONNX_ISA names, or else the fastest. Throws std::invalid_argument.
Isa ChooseIsa();

}  // namespace splitv::cpu
