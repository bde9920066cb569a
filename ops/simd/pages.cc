#include "simd/pages.h"

#ifdef __linux__
#include <sys/mman.h>

#include <cstdint>
#include <fstream>
#include <locale>
#include <string>
#endif

namespace splitv::simd {

#ifdef __linux__
namespace {

// The call itself would overrule the administrator.
bool AreHugePagesAllowed() {
  std::string policy;
  std::getline(std::ifstream("/sys/kernel/mm/transparent_hugepage/enabled"), policy);
  return !policy.empty() && policy.find("[never]") == std::string::npos;
}

// A mapped file would be read in whole, though it may be larger than the memory.
bool IsAnonymous(std::uintptr_t address) {
  std::ifstream maps("/proc/self/maps");
  maps.imbue(std::locale::classic());
  std::uintptr_t first = 0;
  std::uintptr_t end = 0;
  std::uint64_t inode = 0;
  char dash = 0;
  std::string word;
  while (maps >> std::hex >> first >> dash >> end >> word >> word >> word >> std::dec >> inode) {
    if (first <= address && address < end) return inode == 0;
    std::getline(maps, word);
  }
  return false;
}

}  // namespace

void PreferHugePages(const void* data, std::size_t bytes) {
  constexpr int kCollapse = 25;  // MADV_COLLAPSE of Linux 6.1, which older headers lack
  constexpr std::size_t kHugePage = std::size_t{2} << 20;
  constexpr std::size_t kWithinTlb = 4 * kHugePage;
  const auto address = reinterpret_cast<std::uintptr_t>(data);
  if (bytes < kWithinTlb || !AreHugePagesAllowed() || !IsAnonymous(address)) return;
  const std::size_t skipped = (0 - address) % kHugePage;
  madvise(static_cast<char*>(const_cast<void*>(data)) + skipped,
          (bytes - skipped) / kHugePage * kHugePage, kCollapse);
}

#else

void PreferHugePages(const void* /*data*/, std::size_t /*bytes*/) {}

#endif

}  // namespace splitv::simd
