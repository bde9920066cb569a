// The instruction sets that there are kernels for, and the choice among them.
#pragma once

#include <cstdint>
#include <vector>

namespace splitv::simd {

enum class Isa : std::uint8_t { kAvx512, kAvx2, kNeon, kPortable };

const char* NameOf(Isa isa);

// Those that this processor runs, the fastest first.
std::vector<Isa> SupportedIsas();

// The one that SPLITV_ONNX_ISA names, or else the fastest. Throws std::invalid_argument.
Isa ChooseIsa();

}  // namespace splitv::simd
