#include "split/cpu/tiling.h"

#include <algorithm>
#include <numeric>

#include "split/cpu/step.h"

namespace splitv::cpu {
namespace {

// Every step passes over the tile, so it should stay in a core's own caches, yet give each output
// a run that is worth starting.
constexpr std::size_t kTileBytes = 65536;
constexpr std::size_t kLargestTile = 524288;
constexpr std::size_t kRunBytes = 1024;
constexpr std::size_t kShortestRun = 256;
// Many narrow pieces read each line again and again, and gain from the first level.
constexpr std::size_t kRereadTileBytes = 24576;
// While one streamed tile goes out the next comes in, and both should fit the first level.
constexpr std::size_t kStreamedTileBytes = 16384;

// The processor's prefetcher follows this many outputs at once.
constexpr std::size_t kMostDealtPieces = 32;
constexpr std::size_t kLongRow = 1024;

// The smallest first-level cache in common use.
constexpr std::size_t kCacheSets = 64;
constexpr std::size_t kCacheWays = 8;

// How many rows of one column the first-level cache can hold.
std::size_t CachedRows(std::size_t stride) {
  constexpr std::size_t kWay = kCacheSets * kCacheLine;
  return kCacheWays * kWay / std::max(kCacheLine, std::gcd(stride, kWay));
}

// A number of rows that fills whole vectors of the narrowest piece, and whole streamed lines.
std::size_t RowMultiple(const Split& split, std::size_t narrowest, bool streamed) {
  std::size_t multiple =
      narrowest < kWidestVector ? kWidestVector / CeilToPowerOfTwo(narrowest) : 1;
  if (!streamed) return multiple;
  for (const Piece& piece : split.pieces) {
    if (piece.width >= kLongRun) continue;
    multiple = std::max(multiple, kCacheLine / std::gcd(piece.width, kCacheLine));
  }
  return multiple;
}

Traversal ChooseTraversal(const Split& split, std::size_t narrowest, const Limits& limits,
                          bool can_stream) {
  const std::size_t bytes = split.rows * split.row_bytes;
  if (can_stream && bytes > limits.cache_bytes) return Traversal::kTilesStreamed;
  const bool few = split.pieces.size() <= kMostDealtPieces;
  if (few && narrowest > kCacheLine && split.row_bytes < 2 * kMemcpyRun) return Traversal::kRows;
  // Where all of it is sure to be in the cache, asking only costs time.
  const bool ahead = !few && split.row_bytes >= kLongRow && bytes > limits.cache_bytes / 5 * 2;
  return ahead ? Traversal::kTilesAhead : Traversal::kTiles;
}

std::size_t TileBytes(const Split& split, std::size_t narrowest, bool streamed) {
  if (streamed) return kStreamedTileBytes;
  const bool reread = split.pieces.size() > kPermutePieces && narrowest <= kCacheLine / 2;
  return reread ? kRereadTileBytes : kTileBytes;
}

void ChooseTile(const Split& split, std::size_t narrowest, Tiling& tiling) {
  const std::size_t stride = split.row_bytes;
  const bool streamed = tiling.traversal == Traversal::kTilesStreamed;
  std::size_t rows = std::max({TileBytes(split, narrowest, streamed) / stride,
                               std::min(kRunBytes / narrowest, kLargestTile / stride),
                               DivideUp(kShortestRun, narrowest)});
  if (narrowest < kCacheLine && stride > kCacheLine) {
    const std::size_t cached = CachedRows(stride);
    tiling.staged = cached <= kCacheSets && std::min(rows, split.rows) > cached &&
                    cached * narrowest < kShortestRun;
    rows = tiling.staged ? std::min(kStagedRows, kRunBytes / narrowest) : std::min(rows, cached);
  }
  const std::size_t multiple = RowMultiple(split, narrowest, streamed);
  tiling.tile_rows = std::max(multiple, rows / multiple * multiple);
}

void ChooseTasks(const Split& split, std::size_t task_bytes, Tiling& tiling) {
  const std::size_t tasks = simd::CountTasks(split.rows * split.row_bytes, task_bytes);
  const std::size_t tiles = DivideUp(split.rows, tiling.tile_rows);
  tiling.task_rows = DivideUp(tiles, tasks) * tiling.tile_rows;
  const std::size_t bands =
      tiling.traversal == Traversal::kRows ? 1 : std::max<std::size_t>(1, tasks / tiles);
  tiling.task_columns = DivideUp(split.row_bytes, bands * kCacheLine) * kCacheLine;
}

}  // namespace

Tiling ChooseTiling(const Split& split, const Limits& limits, bool can_stream) {
  std::size_t narrowest = split.row_bytes;
  for (const Piece& piece : split.pieces) narrowest = std::min(narrowest, piece.width);
  Tiling tiling{ChooseTraversal(split, narrowest, limits, can_stream), 1, false, 0, 0};
  if (tiling.traversal != Traversal::kRows) ChooseTile(split, narrowest, tiling);
  ChooseTasks(split, limits.task_bytes, tiling);
  return tiling;
}

}  // namespace splitv::cpu
