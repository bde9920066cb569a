#include "simd/processor.h"

#include <algorithm>
#include <array>
#include <cstdint>

#if defined(SPLITV_X86) && defined(_MSC_VER)
#include <intrin.h>
#elif defined(SPLITV_X86)
#include <cpuid.h>
#endif

namespace splitv::simd {
namespace {

#ifdef SPLITV_X86

struct Leaf {
  std::uint32_t eax, ebx, ecx, edx;
};

Leaf Cpuid(std::uint32_t leaf, std::uint32_t subleaf) {
#ifdef _MSC_VER
  std::array<int, 4> values{};
  __cpuidex(values.data(), static_cast<int>(leaf), static_cast<int>(subleaf));
  const auto at = [&](std::size_t i) { return static_cast<std::uint32_t>(values[i]); };
  return {at(0), at(1), at(2), at(3)};
#else
  Leaf values{};
  __cpuid_count(leaf, subleaf, values.eax, values.ebx, values.ecx, values.edx);
  return values;
#endif
}

// All zeros for a leaf that the processor lacks.
Leaf Ask(std::uint32_t leaf, std::uint32_t subleaf = 0) {
  return Cpuid(leaf & 0x80000000U, 0).eax >= leaf ? Cpuid(leaf, subleaf) : Leaf{};
}

// The registers that the operating system saves, one bit a kind.
std::uint32_t SavedRegisters() {
  constexpr std::uint32_t kOsxsave = 1U << 27;
  if ((Ask(1).ecx & kOsxsave) == 0) return 0;
#if defined(_MSC_VER) && !defined(__clang__)
  return static_cast<std::uint32_t>(_xgetbv(0));
#else
  std::uint32_t low = 0;  // NOLINT(misc-const-correctness): the instruction writes it
  __asm__ volatile("xgetbv" : "=a"(low) : "c"(0) : "edx");
  return low;
#endif
}

std::size_t LargestCache() {
  std::size_t largest = 0;
  for (const std::uint32_t leaf : {4U, 0x8000001DU}) {  // Intel's list, and AMD's in the same form
    for (std::uint32_t index = 0; index < 8; ++index) {
      const Leaf cache = Ask(leaf, index);
      if ((cache.eax & 0x1F) == 0) break;
      const std::size_t ways = (cache.ebx >> 22) + 1;
      const std::size_t partitions = ((cache.ebx >> 12) & 0x3FF) + 1;
      const std::size_t line = (cache.ebx & 0xFFF) + 1;
      largest = std::max(largest, ways * partitions * line * (std::size_t{cache.ecx} + 1));
    }
  }
  return largest;
}

Processor Detect() {
  constexpr std::uint32_t kYmmState = 0x06;
  constexpr std::uint32_t kZmmState = 0xE6;
  constexpr std::uint32_t kAvx2 = 1U << 5;
  constexpr std::uint32_t kAvx512FBwVl = (1U << 16) | (1U << 30) | (1U << 31);
  constexpr std::uint32_t kFmaF16c = (1U << 12) | (1U << 29);
  constexpr std::uint32_t kVbmi = 1U << 1;
  constexpr std::uint32_t kAmd = 0x68747541;  // "Auth", of "AuthenticAMD"
  const auto has = [](std::uint32_t bits, std::uint32_t wanted) {
    return (bits & wanted) == wanted;
  };

  const std::uint32_t saved = SavedRegisters();
  const Leaf features = Ask(7);
  const bool avx2 = has(saved, kYmmState) && has(features.ebx, kAvx2) && has(Ask(1).ecx, kFmaF16c);
  const bool avx512 = avx2 && has(saved, kZmmState) && has(features.ebx, kAvx512FBwVl);
  const bool amd = Ask(0).ebx == kAmd;
  return {avx2, avx512, avx512 && has(features.ecx, kVbmi), amd && !avx512, LargestCache()};
}

#else

Processor Detect() { return {}; }

#endif

}  // namespace

const Processor& ThisProcessor() {
  static const Processor processor = Detect();
  return processor;
}

}  // namespace splitv::simd
