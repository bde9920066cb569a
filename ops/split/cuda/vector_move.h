// How a thread fills 16 bytes of an output. Both paths use it, on the device and on the host.
//
// Inside a tile of T rows the output units are numbered piece after piece, so piece p starts at
// offsets[p] * T, which is always the start of a vector.
#pragma once

#include <vector_types.h>

#include <cstdint>

#include "cuda/access.h"
#include "split/cuda/geometry.h"

namespace splitv::cuda {

template <typename Unit>
constexpr std::uint32_t kVectorUnits = kVectorBytes / sizeof(Unit);

struct Tile {
  std::uint64_t first_row;
  std::uint32_t rows;  // Fewer than T in the last tile.
};

template <typename P>
SPLITV_HOST_DEVICE Tile TileAt(const P& params, std::uint32_t index) {
  const std::uint64_t first_row = std::uint64_t{index} << params.tile_shift;
  const std::uint64_t rows_left = params.rows - first_row;
  const std::uint32_t full = 1U << params.tile_shift;
  return {first_row, rows_left < full ? static_cast<std::uint32_t>(rows_left) : full};
}

// Walks a piece's units in the order of its output, giving their positions in the input tile.
template <typename Index>
struct Walk {
  Index position;
  Index left_in_row;
  Index width;
  Index gap;  // From the end of one of the piece's rows to the start of the next.

  SPLITV_HOST_DEVICE Index Next() {
    const Index current = position++;
    if (--left_in_row == 0) {
      left_in_row = width;
      position += gap;
    }
    return current;
  }
};

template <typename P>
struct Move {
  Walk<typename P::Index> from;
  std::uintptr_t to;        // Not a pointer: it leads nowhere when there is nothing to move.
  typename P::Index units;  // From here to the piece's end in this tile; 0 past it.
  bool whole;               // One 16-byte store does it.
};

// A vector past the end of the tile falls past the end of the last piece, and moves nothing.
template <typename P>
SPLITV_HOST_DEVICE Move<P> FindMove(const P& params, Tile tile, typename P::Index vector) {
  using Index = typename P::Index;
  constexpr std::uint32_t kUnits = kVectorUnits<typename P::Unit>;
  const Index unit = vector * kUnits;
  const Index in_row = unit >> params.tile_shift;
  const std::uint32_t piece =
      FindLast(params.pieces, [&](std::uint32_t i) { return params.offsets[i] <= in_row; });
  const Index offset = params.offsets[piece];
  const Index width = params.offsets[piece + 1] - offset;
  const Index in_piece = unit - (offset << params.tile_shift);
  const Index piece_units = width * tile.rows;
  const Index row = in_piece / width;
  const Index column = in_piece - (row * width);
  const auto output = reinterpret_cast<std::uintptr_t>(params.outputs[piece]);
  const Index units = in_piece < piece_units && output != 0 ? piece_units - in_piece : 0;
  // The plan's unit divides every address, so a vector-sized unit is always aligned.
  const bool aligned = kUnits == 1 || output % kVectorBytes == 0;
  return {
      {(row * params.pitch) + offset + column, width - column, width, params.pitch - width},
      output + (((tile.first_row * width) + in_piece) * sizeof(typename P::Unit)),
      units,
      units >= kUnits && aligned,
  };
}

template <typename P, typename Source>
SPLITV_HOST_DEVICE std::uint32_t LoadWord(const Source& source, Walk<typename P::Index>& walk) {
  std::uint32_t word = 0;
  SPLITV_UNROLL
  for (std::uint32_t bit = 0; bit < 32; bit += 8 * sizeof(typename P::Unit)) {
    word |= std::uint32_t{source(walk.Next())} << bit;
  }
  return word;
}

// Packs the units into words, which stay in registers.
template <typename P, typename Source>
SPLITV_HOST_DEVICE uint4 Load(const Source& source, const Move<P>& move) {
  if (!move.whole) {
    return {};
  }
  auto walk = move.from;
  if constexpr (sizeof(typename P::Unit) == sizeof(uint4)) {
    return source(walk.Next());
  } else if constexpr (sizeof(typename P::Unit) == sizeof(uint2)) {
    const uint2 low = source(walk.Next());
    const uint2 high = source(walk.Next());
    return {low.x, low.y, high.x, high.y};
  } else {
    // A braced list is evaluated from left to right.
    return {
        LoadWord<P>(source, walk),
        LoadWord<P>(source, walk),
        LoadWord<P>(source, walk),
        LoadWord<P>(source, walk),
    };
  }
}

// Stores what `Load` gave, or copies unit by unit where a vector does not fit.
template <typename P, typename Source>
SPLITV_HOST_DEVICE void Store(const Source& source, const Move<P>& move, uint4 loaded) {
  using Unit = typename P::Unit;
  if (move.whole) {
    StoreVector(move.to, loaded);
  } else if constexpr (kVectorUnits<Unit> > 1) {
    auto walk = move.from;
    SPLITV_KEEP_LOOP
    for (std::uint32_t i = 0; i < kVectorUnits<Unit> && i < move.units; ++i) {
      StoreUnit(move.to + (i * sizeof(Unit)), source(walk.Next()));
    }
  }
}

}  // namespace splitv::cuda
