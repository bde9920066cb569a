// Checks on the attributes of the fused ops. Each throws std::invalid_argument.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <numeric>
#include <stdexcept>
#include <string>
#include <vector>

namespace splitv {

using Ints = std::vector<std::int64_t>;

// Columns and widths fit 31 bits, so that no product or sum of two overflows.
inline constexpr std::int64_t kMostColumns = std::numeric_limits<std::int32_t>::max();

inline void CheckRange(const std::string& name, std::int64_t value, std::int64_t least,
                       std::int64_t most) {
  if (value < least || value > most) {
    throw std::invalid_argument(name + " is " + std::to_string(value) + ", outside [" +
                                std::to_string(least) + ", " + std::to_string(most) + "]");
  }
}

// Every list is as long as `widths`.
inline void CheckLength(const char* name, std::size_t length, std::size_t widths) {
  if (widths == 0) throw std::invalid_argument("widths is empty");
  if (length != widths) {
    throw std::invalid_argument(std::string(name) + " has " + std::to_string(length) +
                                " elements, but widths has " + std::to_string(widths));
  }
}

inline void CheckList(const char* name, const Ints& values, std::size_t widths, std::int64_t least,
                      std::int64_t most) {
  CheckLength(name, values.size(), widths);
  for (std::size_t i = 0; i < values.size(); ++i) {
    CheckRange(name + ("[" + std::to_string(i) + "]"), values[i], least, most);
  }
}

// Checks `widths`, and sums them.
inline std::int64_t TotalWidth(const Ints& widths) {
  CheckList("widths", widths, widths.size(), 1, kMostColumns);
  const std::int64_t total = std::accumulate(widths.begin(), widths.end(), std::int64_t{0});
  CheckRange("the sum of widths", total, 1, kMostColumns);
  return total;
}

}  // namespace splitv
