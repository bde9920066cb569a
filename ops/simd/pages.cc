#include "simd/pages.h"

#ifdef __linux__
#include <sys/mman.h>

#include <cstdint>
#include <fstream>
#include <string>
#endif

namespace splitv::simd {

#ifdef __linux__

void PreferHugePages(const void* data, std::size_t bytes) {
  constexpr int kCollapse = 25;  // MADV_COLLAPSE of Linux 6.1, which older headers lack
  constexpr std::size_t kHugePage = std::size_t{2} << 20;
  if (bytes < 4 * kHugePage) return;  // the TLB covers that much in small pages

  // The call itself would overrule the administrator.
  std::string policy;
  std::getline(std::ifstream("/sys/kernel/mm/transparent_hugepage/enabled"), policy);
  if (policy.find("[never]") != std::string::npos) return;

  const std::size_t skipped = (0 - reinterpret_cast<std::uintptr_t>(data)) % kHugePage;
  madvise(static_cast<char*>(const_cast<void*>(data)) + skipped,
          (bytes - skipped) / kHugePage * kHugePage, kCollapse);
}

#else

void PreferHugePages(const void* /*data*/, std::size_t /*bytes*/) {}

#endif

}  // namespace splitv::simd
