// A split of any rank, seen as a matrix whose columns are dealt out to the pieces.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "shape.h"
#include "split/sizes.h"

namespace splitv {

// In elements: piece p is `rows` rows of `sizes[p] * inner`.
struct Layout {
  std::size_t axis;
  Sizes sizes;        // with the -1 resolved
  std::size_t rows;   // the product of the dimensions before the axis; 0 for an empty tensor
  std::size_t inner;  // the product of those after it; 0 for an empty tensor
};

// Checks the arguments against `shape`, the shape of a tensor that exists.
// Throws std::invalid_argument.
Layout MakeLayout(const Shape& shape, Sizes sizes, std::int64_t split_dim, std::int64_t num_split);

// In bytes: the columns [offset, offset + width) of every row go to `data`, row after row.
struct Piece {
  std::byte* data;
  std::size_t offset;
  std::size_t width;
};

// The work of one call, in bytes. There is at least one row and one piece, and no piece is empty.
// Pieces are in column order, with a gap where nobody wants an output. Nothing need be aligned.
struct Split {
  const std::byte* input;
  std::size_t rows;
  std::size_t row_bytes;
  std::vector<Piece> pieces;
};

}  // namespace splitv
