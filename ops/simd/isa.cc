#include "simd/isa.h"

#include <array>
#include <cstdlib>
#include <stdexcept>
#include <string>

#include "simd/processor.h"

namespace splitv::simd {

const char* NameOf(Isa isa) {
  constexpr std::array kNames{"avx512", "avx2", "neon", "portable"};
  return kNames[static_cast<std::size_t>(isa)];
}

std::vector<Isa> SupportedIsas() {
  std::vector<Isa> isas;
  if (ThisProcessor().avx512) isas.push_back(Isa::kAvx512);
  if (ThisProcessor().avx2) isas.push_back(Isa::kAvx2);
#ifdef SPLITV_NEON
  isas.push_back(Isa::kNeon);
#endif
  isas.push_back(Isa::kPortable);
  return isas;
}

Isa ChooseIsa() {
  const char* variable = std::getenv("SPLITV_ONNX_ISA");
  const std::string wanted = variable == nullptr ? "" : variable;
  std::string names;
  for (const Isa isa : SupportedIsas()) {
    if (wanted.empty() || wanted == NameOf(isa)) return isa;
    names += (names.empty() ? "" : ", ") + std::string(NameOf(isa));
  }
  throw std::invalid_argument("SPLITV_ONNX_ISA is '" + wanted + "', but this processor runs " +
                              names + ": name one of those, or unset it");
}

}  // namespace splitv::simd
