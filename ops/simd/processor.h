// What the processor says about itself.
#pragma once

#include <cstddef>

#if defined(__x86_64__) || (defined(_M_X64) && !defined(_M_ARM64EC))
#define SPLITV_X86
#elif defined(__aarch64__) || defined(_M_ARM64)
#define SPLITV_NEON
#endif

namespace splitv::simd {

inline constexpr std::size_t kCacheLine = 64;

struct Processor {
  bool avx2;                // with FMA and F16C
  bool avx512;              // F, BW and VL: Skylake, Zen 4 and later
  bool vbmi;                // its byte permutes: Ice Lake, Zen 4 and later
  bool slow_string_moves;   // AMD before Zen 4, whose `rep movsb` loses to a loop of vectors
  std::size_t cache_bytes;  // of one core's last level; 0 when unknown
};

const Processor& ThisProcessor();

}  // namespace splitv::simd
