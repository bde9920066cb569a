#include "split/sizes.h"

#include <algorithm>
#include <limits>
#include <stdexcept>
#include <string>

namespace splitv {
namespace {

constexpr std::size_t kSizesShown = 16;

[[noreturn]] void Refuse(const Sizes& sizes, const std::string& cause) {
  std::string shown;
  for (std::size_t i = 0; i < std::min(sizes.size(), kSizesShown); ++i) {
    shown += (i == 0 ? "" : ", ") + std::to_string(sizes[i]);
  }
  if (sizes.size() > kSizesShown) {
    shown += ", ... (" + std::to_string(sizes.size()) + " sizes)";
  }
  throw std::invalid_argument("size_splits [" + shown + "] " + cause);
}

// Sums the sizes other than the -1.
std::int64_t ExplicitTotal(const Sizes& sizes) {
  std::int64_t total = 0;
  for (const std::int64_t size : sizes) {
    if (size == kRest) continue;
    if (size > std::numeric_limits<std::int64_t>::max() - total) {
      Refuse(sizes, "overflows int64 when summed");
    }
    total += size;
  }
  return total;
}

}  // namespace

void CheckNumSplit(std::int64_t num_split) {
  if (num_split <= 0) {
    throw std::invalid_argument("num_split must be positive, got " + std::to_string(num_split));
  }
}

void CheckSizes(const Sizes& sizes, std::int64_t num_split) {
  CheckNumSplit(num_split);
  if (static_cast<std::int64_t>(sizes.size()) != num_split) {
    throw std::invalid_argument("size_splits has " + std::to_string(sizes.size()) +
                                " elements, but num_split is " + std::to_string(num_split));
  }
  for (const std::int64_t size : sizes) {
    if (size < kRest) {
      Refuse(sizes, "holds " + std::to_string(size) + ": a size is 0 or more, or -1 for the rest");
    }
  }
  if (std::count(sizes.begin(), sizes.end(), kRest) > 1) Refuse(sizes, "holds more than one -1");
  ExplicitTotal(sizes);
}

std::size_t ResolveAxis(std::int64_t axis, std::size_t rank) {
  const auto bound = static_cast<std::int64_t>(rank);
  if (axis < -bound || axis >= bound) {
    throw std::invalid_argument("split_dim " + std::to_string(axis) + " is outside [" +
                                std::to_string(-bound) + ", " + std::to_string(bound) +
                                ") for an input of rank " + std::to_string(bound));
  }
  return static_cast<std::size_t>(axis < 0 ? axis + bound : axis);
}

void ResolveSizes(Sizes& sizes, std::int64_t length) {
  const std::int64_t total = ExplicitTotal(sizes);
  const auto rest = std::find(sizes.begin(), sizes.end(), kRest);
  const bool has_rest = rest != sizes.end();
  if (has_rest ? total > length : total != length) {
    Refuse(sizes, (has_rest ? "needs at least " : "sums to ") + std::to_string(total) +
                      ", but the dimension is " + std::to_string(length));
  }
  if (has_rest) *rest = length - total;
}

}  // namespace splitv
