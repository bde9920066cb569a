#include "split/cpu/plan.h"

#include <algorithm>
#include <cstdint>

namespace splitv::cpu {
namespace {

// With fewer rows in a lane, a permute is slower than a move for each.
constexpr std::size_t kFewestPermutedRows = 3;

// Calls `visit(index)` for up to `most` pieces as wide as the first, within `span` bytes of its
// start, and returns their number.
template <class Visit>
std::size_t VisitAlike(const std::vector<Piece>& pieces, std::size_t first, std::size_t span,
                       std::size_t most, const Visit& visit) {
  const std::size_t width = pieces[first].width;
  const std::size_t last_offset = pieces[first].offset + span - width;
  std::size_t count = 0;
  for (std::size_t i = first; i < pieces.size() && pieces[i].offset <= last_offset && count < most;
       ++i) {
    if (pieces[i].width != width) continue;
    visit(i);
    ++count;
  }
  return count;
}

// Picks the first `width` bytes of every `stride`, for `pattern.rows` rows.
void SetGather(Pattern& pattern, std::size_t stride, std::size_t width) {
  for (std::size_t row = 0; row < pattern.rows; ++row) {
    for (std::size_t i = 0; i < width; ++i) {
      pattern.gather[(row * width) + i] = static_cast<std::uint8_t>((row * stride) + i);
    }
  }
}

}  // namespace

Plan::Plan(const Split& split, const Kernels& kernels)
    : split_(split), kernels_(kernels), taken_(split.pieces.size()) {
  const std::size_t pieces = split.pieces.size();
  steps_.reserve(pieces);
  for (std::size_t i = 0; i < pieces; ++i) {
    if (!taken_[i]) steps_.push_back(StepFrom(i));
  }
}

Step Plan::StepFrom(std::size_t first) {
  const Piece& piece = split_.pieces[first];
  if (piece.width > kCacheLine) return {nullptr, &piece, 1, nullptr};

  // Both get cheaper for each row: a permute with the rows in a lane, a transpose with the pieces
  // in a window.
  const std::size_t lane = kernels_.lane;
  const std::size_t reach = kPermuteSources * lane;
  const std::size_t permuted =
      split_.row_bytes > reach ? 0 : std::min(lane / piece.width, reach / split_.row_bytes);
  const std::size_t transposed =
      lane == 0 || piece.width > kWidestSlot
          ? 0
          : VisitAlike(split_.pieces, first, kWindow, kWindow / CeilToPowerOfTwo(piece.width),
                       [](std::size_t) {});
  if (permuted >= std::max(kFewestPermutedRows, 2 * transposed))
    return PermuteFrom(first, permuted);
  if (transposed > 1) return TransposeFrom(first);
  return {kernels_.move(piece.width), &piece, 1, nullptr};
}

Step Plan::PermuteFrom(std::size_t first, std::size_t rows) {
  const std::size_t stride = split_.row_bytes;
  Step step = Group(first, stride, kPermutePieces);
  step.run = kernels_.permute(DivideUp(rows * stride, kernels_.lane), step.count);
  Pattern& pattern = patterns_.back();
  pattern.rows = rows;
  SetGather(pattern, stride, step.pieces->width);
  return step;
}

Step Plan::TransposeFrom(std::size_t first) {
  const std::size_t width = split_.pieces[first].width;
  const std::size_t slot = CeilToPowerOfTwo(width);
  Step step = Group(first, kWindow, kWindow / slot);
  step.run = kernels_.transpose(width, step.count);
  Pattern& pattern = patterns_.back();
  for (std::size_t p = 0; p < step.count; ++p) {
    const std::size_t column = step.pieces[p].offset - step.pieces->offset;
    for (std::size_t i = 0; i < width; ++i) {
      pattern.spread[(p * slot) + i] = static_cast<std::uint8_t>(column + i);
    }
  }
  if (width < slot) {
    pattern.rows = kernels_.lane / slot;
    SetGather(pattern, slot, width);
  }
  return step;
}

// Makes a step, with a blank pattern and no kernel yet, of the pieces that are like the first.
Step Plan::Group(std::size_t first, std::size_t span, std::size_t most) {
  grouped_.reserve(split_.pieces.size());
  patterns_.reserve(split_.pieces.size());
  const Piece* const pieces = grouped_.data() + grouped_.size();
  const std::size_t count = VisitAlike(split_.pieces, first, span, most, [&](std::size_t i) {
    taken_[i] = true;
    grouped_.push_back(split_.pieces[i]);
  });
  return {nullptr, pieces, count, &patterns_.emplace_back()};
}

}  // namespace splitv::cpu
