#include "cpu/isa.h"

#include <cstdlib>
#include <stdexcept>
#include <string>

namespace splitv::cpu {

std::vector<Isa> SupportedIsas() {
  std::vector<Isa> isas;
#ifdef SPLITV_X86
  if (ThisProcessor().avx512) isas.push_back({"avx512", &kAvx512Kernels});
  if (ThisProcessor().avx2) isas.push_back({"avx2", &kAvx2Kernels});
#endif
#ifdef SPLITV_NEON
  isas.push_back({"neon", &kNeonKernels});
#endif
  isas.push_back({"portable", &kPortableKernels});
  return isas;
}

Isa ChooseIsa() {
  const std::vector<Isa> isas = SupportedIsas();
  const char* variable = std::getenv("SPLITV_ONNX_ISA");
  const std::string wanted = variable == nullptr ? "" : variable;
  std::string names;
  for (const Isa& isa : isas) {
    if (wanted.empty() || wanted == isa.name) return isa;
    names += (names.empty() ? "" : ", ") + std::string(isa.name);
  }
  throw std::invalid_argument("SPLITV_ONNX_ISA is '" + wanted + "', but this processor runs " +
                              names + ": name one of those, or unset it");
}

}  // namespace splitv::cpu
