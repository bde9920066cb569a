// Numbers at which argument checks tend to fail, and a type in which their sums cannot overflow.
#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <random>

__extension__ using Wide = __int128;

inline constexpr std::int64_t kMax = std::numeric_limits<std::int64_t>::max();

inline std::int64_t Hostile(std::mt19937_64& random) {
  constexpr std::array<std::int64_t, 12> kEdges{-kMax - 1, -kMax,           -2,        -1,
                                                0,         (1LL << 31) - 1, 1LL << 31, 1LL << 32,
                                                1LL << 56, (kMax / 2) + 1,  kMax - 1,  kMax};
  return random() % 4 == 0 ? static_cast<std::int64_t>(random()) : kEdges[random() % kEdges.size()];
}
