// For short rows: a few vectors hold many whole rows, and one lookup picks a piece out of them.
#pragma once

#include "split/cpu/kernels/move.h"

namespace splitv::cpu {

// The tile must hold whole rows, with the stride that the pattern was made for.
template <class Isa, std::size_t kSources, std::size_t kPieces>
void Permute(const Step& step, const Tile& tile) {
  using Vector = typename Isa::Vector;
  constexpr std::size_t kLanes = Isa::kBytes / Isa::kLane;
  const std::size_t width = step.pieces->width;
  const std::size_t rows = kLanes * step.pattern->rows;
  const std::size_t lane_in = step.pattern->rows * tile.stride;
  const std::size_t lane_out = step.pattern->rows * width;

  Vector positions[kPieces];
  std::byte* outputs[kPieces];
  SPLITV_UNROLL
  for (std::size_t p = 0; p < kPieces; ++p) {
    positions[p] = Isa::Add(Isa::LoadPattern(step.pattern->gather.data()), step.pieces[p].offset);
    outputs[p] = step.pieces[p].data + (tile.first_row * width);
  }

  // Loads and stores are whole lanes, and so reach past the rows that they are for.
  const std::size_t in_end =
      std::min(tile.rows * tile.stride,
               StartsWithin(tile.readable, ((kLanes - 1) * lane_in) + (kSources * Isa::kLane)));
  const std::size_t out_end =
      StartsWithin(tile.writable_rows * width, ((kLanes - 1) * lane_out) + Isa::kLane);
  const std::byte* const input = tile.input;
  std::size_t done = 0;
  for (std::size_t in = 0, out = 0; in < in_end && out < out_end;
       in += kLanes * lane_in, out += kLanes * lane_out, done += rows) {
    Vector sources[kSources];
    SPLITV_UNROLL
    for (std::size_t s = 0; s < kSources; ++s)
      sources[s] = Isa::LoadLanes(input + in + (s * Isa::kLane), lane_in);
    SPLITV_UNROLL
    for (std::size_t p = 0; p < kPieces; ++p) {
      Isa::StoreLanes(outputs[p] + out, lane_out, Isa::Lookup(sources, positions[p]));
    }
  }
  MoveRest<Isa>(step, tile, done);
}

template <class Isa, std::size_t kSources = 2, std::size_t kPieces = 1>
Kernel ChoosePermute(std::size_t sources, std::size_t pieces) {
  if constexpr (kSources < kPermuteSources) {
    if (sources > kSources) return ChoosePermute<Isa, kSources + 1, kPieces>(sources, pieces);
  }
  if constexpr (kPieces < kPermutePieces) {
    if (pieces > kPieces) return ChoosePermute<Isa, kSources, kPieces + 1>(sources, pieces);
  }
  return Permute<Isa, kSources, kPieces>;
}

}  // namespace splitv::cpu
