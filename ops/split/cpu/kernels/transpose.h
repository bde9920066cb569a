// For many narrow pieces: a 16-byte window of each row goes through a transpose in registers.
//
// A shuffle first spreads the window's pieces over slots of kSlot bytes, a power of two. After the
// transpose each register holds one piece; where that is narrower than its slot, a second shuffle
// closes the gaps.
#pragma once

#include "split/cpu/kernels/move.h"

namespace splitv::cpu {

// Transposes kCount by kCount slots within each window of the registers.
template <class Isa, std::size_t kCount, std::size_t kRounds = kCount / 2>
SPLITV_INLINE void TransposeSlots(typename Isa::Vector (&vectors)[kCount]) {
  constexpr std::size_t kSlot = kWindow / kCount;
  typename Isa::Vector zipped[kCount];
  SPLITV_UNROLL
  for (std::size_t i = 0; i < kCount / 2; ++i) {
    zipped[2 * i] = Isa::template ZipLow<kSlot>(vectors[i], vectors[i + (kCount / 2)]);
    zipped[(2 * i) + 1] = Isa::template ZipHigh<kSlot>(vectors[i], vectors[i + (kCount / 2)]);
  }
  SPLITV_UNROLL
  for (std::size_t i = 0; i < kCount; ++i) vectors[i] = zipped[i];
  if constexpr (kRounds > 1) TransposeSlots<Isa, kCount, kRounds / 2>(vectors);
}

// For two to kPieces pieces.
template <class Isa, std::size_t kSlot, bool kPadded, std::size_t kPieces>
void Transpose(const Step& step, const Tile& tile) {
  using Vector = typename Isa::Vector;
  constexpr std::size_t kCount = kWindow / kSlot;
  constexpr std::size_t kRows = Isa::kBytes / kSlot;
  constexpr std::size_t kCertain = kPieces == kCount ? (kCount / 2) + 1 : 2;
  const std::size_t width = kPadded ? step.pieces->width : kSlot;
  const std::size_t lane_out = Isa::kLane / kSlot * width;
  const std::size_t stride = tile.stride;
  const std::size_t count = step.count;
  const Piece* const pieces = step.pieces;
  const std::byte* const input = tile.input;
  const Vector spread = Isa::RepeatWindow(step.pattern->spread.data());
  const Vector close = Isa::LoadPattern(step.pattern->gather.data());
  const std::size_t rows = tile.rows;
  const std::size_t first_out = tile.first_row * width;

  // Windows and padded stores reach past the rows that they are for.
  const std::size_t column = pieces->offset - tile.first_column;
  const std::size_t in_end = StartsWithin(tile.readable, column + ((kRows - 1) * stride) + kWindow);
  const std::size_t out_end =
      StartsWithin(tile.writable_rows * width, (kRows * width) - lane_out + Isa::kLane);
  std::size_t done = 0;
  while (done < rows && rows >= kRows) {
    const std::size_t row = std::min(done, rows - kRows);  // a ragged end repeats some rows
    if (row * stride >= in_end || row * width >= out_end) break;
    const std::byte* const from = input + (row * stride) + column;
    const std::size_t out = first_out + (row * width);
    done = row + kRows;

    Vector vectors[kCount];
    SPLITV_UNROLL
    for (std::size_t i = 0; i < kCount; ++i) {
      vectors[i] = Isa::Shuffle(Isa::LoadWindows(from + (i * stride), kCount * stride), spread);
    }
    TransposeSlots<Isa>(vectors);
    SPLITV_UNROLL
    for (std::size_t i = 0; i < kPieces; ++i) {
      if (i >= kCertain && i >= count) continue;
      if constexpr (kPadded) {
        Isa::StoreLanes(pieces[i].data + out, lane_out, Isa::Lookup(vectors[i], close));
      } else {
        Isa::Store(pieces[i].data + out, vectors[i]);
      }
    }
  }
  MoveRest<Isa>(step, tile, done);
}

// With half of the slots empty, the compiler drops half of the transpose.
template <class Isa, std::size_t kSlot, bool kPadded>
Kernel ChooseTransposeFor(std::size_t pieces) {
  constexpr std::size_t kCount = kWindow / kSlot;
  if constexpr (kCount > 2) {
    if (pieces <= kCount / 2) return Transpose<Isa, kSlot, kPadded, kCount / 2>;
  }
  return Transpose<Isa, kSlot, kPadded, kCount>;
}

template <class Isa, std::size_t kSlot = 1>
Kernel ChooseTranspose(std::size_t width, std::size_t pieces) {
  if constexpr (kSlot < kWidestSlot) {
    if (width > kSlot) return ChooseTranspose<Isa, 2 * kSlot>(width, pieces);
  }
  if constexpr (kSlot > 2) {
    if (width < kSlot) return ChooseTransposeFor<Isa, kSlot, true>(pieces);
  }
  return ChooseTransposeFor<Isa, kSlot, false>(pieces);
}

}  // namespace splitv::cpu
