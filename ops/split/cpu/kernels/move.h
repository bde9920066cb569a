// One load and one store for each row of a piece: serves any width, and the others' last rows.
#pragma once

#include "simd/compiler.h"
#include "split/cpu/step.h"

namespace splitv::cpu {

template <class Isa, std::size_t kBytes>
SPLITV_INLINE void MoveBytes(std::byte* to, const std::byte* from) {
  if constexpr (kBytes < Isa::kBytes) {
    std::memcpy(to, from, kBytes);
  } else {
    SPLITV_UNROLL
    for (std::size_t i = 0; i < kBytes; i += Isa::kBytes) Isa::Store(to + i, Isa::Load(from + i));
  }
}

// For a width over half of kBytes. What a move writes past its row, the next row's overwrites.
template <class Isa, std::size_t kBytes>
void Move(const Step& step, const Tile& tile) {
  constexpr std::size_t kBatch = 4;
  const std::size_t width = step.pieces->width;
  const std::size_t stride = tile.stride;
  const std::byte* from = tile.input + (step.pieces->offset - tile.first_column);
  std::byte* to = step.pieces->data + (tile.first_row * width);
  std::size_t rows = tile.rows;
  for (; rows > kBatch; rows -= kBatch) {
    SPLITV_UNROLL
    for (std::size_t i = 0; i < kBatch; ++i)
      MoveBytes<Isa, kBytes>(to + (i * width), from + (i * stride));
    from += kBatch * stride;
    to += kBatch * width;
  }
  for (; rows > 1; --rows, from += stride, to += width) MoveBytes<Isa, kBytes>(to, from);
  // The last row has no next: two halves that overlap cover it exactly.
  constexpr std::size_t kHalf = (kBytes + 1) / 2;
  MoveBytes<Isa, kHalf>(to, from);
  MoveBytes<Isa, kHalf>(to + width - kHalf, from + width - kHalf);
}

template <class Isa, std::size_t kBytes = 1>
Kernel ChooseMove(std::size_t width) {
  if constexpr (kBytes < kCacheLine) {
    if (width > kBytes) return ChooseMove<Isa, 2 * kBytes>(width);
  }
  return Move<Isa, kBytes>;
}

// Moves the rows from `done` on, which a vector kernel could not take.
template <class Isa>
void MoveRest(const Step& step, const Tile& tile, std::size_t done) {
  if (done >= tile.rows) return;
  Tile rest = tile;
  rest.input += done * tile.stride;
  rest.first_row += done;
  rest.rows -= done;
  const Kernel move = ChooseMove<Isa>(step.pieces->width);
  for (std::size_t i = 0; i < step.count; ++i) move({move, step.pieces + i, 1, nullptr}, rest);
}

}  // namespace splitv::cpu
