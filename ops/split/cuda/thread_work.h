// What one thread does between barriers. The kernels call it, and the tests run it on the host.
#pragma once

#include <vector_types.h>

#include <cstdint>

#include "cuda/access.h"
#include "split/cuda/geometry.h"
#include "split/cuda/vector_move.h"

namespace splitv::cuda {

template <typename P>
struct GlobalTile {
  const typename P::Unit* first;

  SPLITV_HOST_DEVICE typename P::Unit operator()(typename P::Index position) const {
    return LoadGlobal(first + position);
  }
};

template <typename Unit>
struct SharedTile {
  const std::uint8_t* bytes;

  SPLITV_HOST_DEVICE Unit operator()(std::uint32_t position) const {
    return *reinterpret_cast<const Unit*>(bytes +
                                          StagedOffset(position * std::uint32_t{sizeof(Unit)}));
  }
};

template <typename P>
SPLITV_HOST_DEVICE const typename P::Unit* InputOf(const P& params, Tile tile) {
  return params.input + (tile.first_row * params.pitch);
}

// The gather path. Both loads are under way before the first store waits for one.
template <typename P>
SPLITV_HOST_DEVICE void GatherThread(const P& params, std::uint32_t block, std::uint32_t thread) {
  using Index = typename P::Index;
  const Tile tile = TileAt(params, block / params.blocks_per_tile);
  const Index chunk = block % params.blocks_per_tile;
  const Index vector = (chunk * kChunkVectors) + thread;
  const GlobalTile<P> source{InputOf(params, tile)};
  const Move<P> first = FindMove(params, tile, vector);
  const Move<P> second = FindMove(params, tile, vector + kBlockThreads);
  const uint4 first_loaded = Load(source, first);
  const uint4 second_loaded = Load(source, second);
  Store(source, first, first_loaded);
  Store(source, second, second_loaded);
}

// The staged path before its barrier: the block's tile goes to shared memory.
template <typename P>
SPLITV_HOST_DEVICE void StageThread(const P& params, std::uint32_t block, std::uint32_t thread,
                                    std::uint8_t* shared) {
  const Tile tile = TileAt(params, block);
  const auto* input = reinterpret_cast<const std::uint8_t*>(InputOf(params, tile));
  const std::uint32_t bytes = tile.rows * params.pitch * std::uint32_t{sizeof(typename P::Unit)};
  const std::uint32_t vector_bytes = bytes - (bytes % kVectorBytes);
  for (std::uint32_t at = thread * kVectorBytes; at < vector_bytes;
       at += kBlockThreads * kVectorBytes) {
    StartCopyToShared(reinterpret_cast<uint4*>(shared + StagedOffset(at)),
                      reinterpret_cast<const uint4*>(input + at));
  }
  // The input may end inside a vector, and nothing past its end is ours to read.
  if (const std::uint32_t at = vector_bytes + thread; at < bytes) {
    shared[StagedOffset(at)] = LoadGlobal(input + at);
  }
}

// The staged path after its barrier: the tile goes from shared memory to the outputs.
template <typename P>
SPLITV_HOST_DEVICE void DrainThread(const P& params, std::uint32_t block, std::uint32_t thread,
                                    const std::uint8_t* shared) {
  const Tile tile = TileAt(params, block);
  const SharedTile<typename P::Unit> source{shared};
  const std::uint32_t vectors =
      (params.pitch << params.tile_shift) / kVectorUnits<typename P::Unit>;
  SPLITV_KEEP_LOOP
  for (std::uint32_t vector = thread; vector < vectors; vector += kBlockThreads) {
    const Move<P> move = FindMove(params, tile, vector);
    Store(source, move, Load(source, move));
  }
}

}  // namespace splitv::cuda
