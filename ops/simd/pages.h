#pragma once

#include <cstddef>

namespace splitv::simd {

// Asks Linux to back memory that is read at random with 2 MB pages, since finding a small page
// costs more than fetching the row. Addresses and contents stay, and a mapped file is left alone.
void PreferHugePages(const void* data, std::size_t bytes);

}  // namespace splitv::simd
