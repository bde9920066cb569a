// Feeds the argument checks hostile values. They must accept exactly what 128-bit arithmetic
// accepts, and the pieces must then tile the tensor. Usage: sizes_fuzz [CASES [SEED]]

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <iostream>
#include <random>
#include <stdexcept>

#include "hostile.h"
#include "split/layout.h"

namespace {

struct Arguments {
  splitv::Shape shape;
  splitv::Sizes sizes;
  std::int64_t split_dim;
  std::int64_t num_split;
};

Arguments Draw(std::mt19937_64& random) {
  const auto below = [&](std::uint64_t bound) {
    return static_cast<std::int64_t>(random() % bound);
  };
  Arguments drawn{splitv::Shape(random() % 5),
                  splitv::Sizes(random() % (random() % 8 == 0 ? 20 : 5)), below(8) - 4, 0};
  for (std::int64_t& dim : drawn.shape) dim = below(6);
  if (std::count(drawn.shape.begin(), drawn.shape.end(), 0) != 0) {
    // Only an empty tensor can have dimensions whose product overflows.
    for (std::int64_t& dim : drawn.shape) dim = dim != 0 && below(2) == 0 ? kMax - below(2) : dim;
  }
  for (std::int64_t& size : drawn.sizes) size = below(6) == 0 ? Hostile(random) : below(4) - 1;
  drawn.num_split =
      below(16) == 0 ? Hostile(random) : static_cast<std::int64_t>(drawn.sizes.size());
  if (below(16) == 0) drawn.split_dim = Hostile(random);
  return drawn;
}

bool IsValid(const Arguments& drawn) {
  const auto rank = static_cast<std::int64_t>(drawn.shape.size());
  if (drawn.sizes.empty() || drawn.num_split != static_cast<Wide>(drawn.sizes.size())) return false;
  if (drawn.split_dim >= rank || drawn.split_dim < -rank) return false;
  Wide left = drawn.shape[static_cast<std::size_t>((drawn.split_dim + rank) % rank)];
  int rests = 0;
  for (const std::int64_t size : drawn.sizes) {
    if (size < -1) return false;
    rests += size == -1 ? 1 : 0;
    left -= std::max<std::int64_t>(size, 0);
  }
  return (rests == 0 && left == 0) || (rests == 1 && left >= 0);
}

bool Tiles(const Arguments& drawn, const splitv::Layout& layout) {
  Wide length = 0;
  for (std::size_t i = 0; i < drawn.sizes.size(); ++i) {
    if (layout.sizes[i] < 0 || (drawn.sizes[i] != -1 && layout.sizes[i] != drawn.sizes[i]))
      return false;
    length += layout.sizes[i];
  }
  std::uint64_t elements = 1;  // wraps only on the way to zero
  for (const std::int64_t dim : drawn.shape) elements *= static_cast<std::uint64_t>(dim);
  return length == drawn.shape[layout.axis] && layout.rows * length * layout.inner == elements;
}

}  // namespace

int main(int argc, char** argv) {
  const std::size_t cases = argc > 1 ? std::strtoull(argv[1], nullptr, 10) : 50000;
  std::mt19937_64 random(argc > 2 ? std::strtoull(argv[2], nullptr, 10) : 1);
  std::size_t accepted = 0;
  for (std::size_t i = 0; i < cases; ++i) {
    const Arguments drawn = Draw(random);
    bool right = false;
    try {
      const auto layout =
          splitv::MakeLayout(drawn.shape, drawn.sizes, drawn.split_dim, drawn.num_split);
      right = IsValid(drawn) && Tiles(drawn, layout);
      ++accepted;
    } catch (const std::invalid_argument&) {
      right = !IsValid(drawn);
    }
    if (!right) {
      std::cerr << "case " << i << " is judged wrongly\n";
      return EXIT_FAILURE;
    }
  }
  std::cout << accepted << " of " << cases << " cases were valid\n";
  return accepted > 0 && accepted < cases ? EXIT_SUCCESS : EXIT_FAILURE;
}
