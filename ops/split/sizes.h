// The argument checks of SplitV. Their words and their order are those of splitv_onnx/spec.py.
// Each throws std::invalid_argument.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace splitv {

using Sizes = std::vector<std::int64_t>;

// The size that stands for what the others leave.
inline constexpr std::int64_t kRest = -1;

void CheckNumSplit(std::int64_t num_split);

// Refuses sizes that no dimension could satisfy.
void CheckSizes(const Sizes& sizes, std::int64_t num_split);

// Returns the axis counted from the front.
std::size_t ResolveAxis(std::int64_t axis, std::size_t rank);

// Replaces the -1 of checked sizes by what the others leave of `length`.
void ResolveSizes(Sizes& sizes, std::int64_t length);

}  // namespace splitv
