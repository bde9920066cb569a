// The unit of work of the CPU engine: a step copies a few pieces' share of a tile of rows.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "simd/processor.h"
#include "simd/tasks.h"
#include "split/layout.h"

namespace splitv::cpu {

using simd::DivideUp;
using simd::kCacheLine;

// The bytes of a row that one transpose reads: the span of every instruction set's interleaves.
inline constexpr std::size_t kWindow = 16;
inline constexpr std::size_t kWidestSlot = kWindow / 2;

inline constexpr std::size_t kWidestVector = 64;

// The most vectors that a permute picks from, and the most pieces that share its loads.
inline constexpr std::size_t kPermuteSources = 4;
inline constexpr std::size_t kPermutePieces = 4;

// Some consecutive rows of the input, or a copy of some of their columns.
struct Tile {
  const std::byte* input;  // the tile's first row, at `first_column`
  std::size_t stride;      // from one row to the next
  std::size_t readable;    // the bytes from `input` on that a load may touch
  std::size_t first_column;
  std::size_t first_row;
  std::size_t rows;
  // The rows from `first_row` on that a store may touch. Those past `rows` are written again later.
  std::size_t writable_rows;
};

// The byte positions that a step's shuffles pick.
struct Pattern {
  std::array<std::uint8_t, kWidestVector> gather;  // a lane of output, from the first of its rows
  std::array<std::uint8_t, kWindow> spread;        // a transpose's slots, from its window
  std::size_t rows;                                // in a lane of output
};

struct Step;

// Writes the tile's rows of the step's pieces.
using Kernel = void (*)(const Step&, const Tile&);

struct Step {
  Kernel run;           // null for a piece wider than a cache line, which is copied as runs
  const Piece* pieces;  // equally wide, in column order
  std::size_t count;
  const Pattern* pattern;  // for permutes and transposes
};

// `rows` runs of `width` bytes, each a stride after the one before.
struct Runs {
  std::byte* to;
  std::size_t to_stride;
  const std::byte* from;
  std::size_t from_stride;
  std::size_t width;
  std::size_t rows;
};

// The C library knows the processor's best way with a run this long, but takes a while to start.
inline constexpr std::size_t kMemcpyRun = 32768;

void CopyWithMemcpy(const Runs& runs);

// What one instruction set offers. Plain C++ has no shuffles: its `lane` is 0.
struct Kernels {
  std::size_t lane;                   // bytes within which a permute picks freely
  Kernel (*move)(std::size_t width);  // up to kCacheLine
  Kernel (*permute)(std::size_t sources, std::size_t pieces);
  Kernel (*transpose)(std::size_t width, std::size_t pieces);  // width up to kWidestSlot
  void (*copy)(const Runs&);
  // Copies whole rows in the input's order. No piece may be narrower than a cache line.
  void (*deal)(const Split&, std::size_t first_row, std::size_t end_row);
  // Copies past the cache, and prefetches as many bytes from the address `ahead`. May be null.
  void (*stream)(const Runs&, std::uintptr_t ahead);
  void (*fence)();  // orders streamed stores before later ones
};

// An access of `reach` bytes stays within `size` if it starts below this.
constexpr std::size_t StartsWithin(std::size_t size, std::size_t reach) {
  return size < reach ? 0 : size - reach + 1;
}

constexpr std::size_t CeilToPowerOfTwo(std::size_t value) {
  std::size_t power = 1;
  while (power < value) power *= 2;
  return power;
}

}  // namespace splitv::cpu
