#pragma once

#include <cstdint>

#include "simd/processor.h"

#if defined(_MSC_VER) && !defined(__clang__)
#include <intrin.h>
#endif

namespace splitv::simd {

// Asks for a cache line. It takes a number, since the line may lie past the end of any object.
inline void Prefetch(std::uintptr_t address) {
  [[maybe_unused]] const auto* line =
      reinterpret_cast<const char*>(address);  // NOLINT(performance-no-int-to-ptr)
#if defined(__GNUC__) || defined(__clang__)
  __builtin_prefetch(line);
  __asm__ volatile("");  // or GCC finds a loop of prefetches to have no effect, and drops it
#elif defined(SPLITV_X86)
  _mm_prefetch(line, _MM_HINT_T0);
#elif defined(SPLITV_NEON)
  __prefetch(line);
#endif
}

}  // namespace splitv::simd
