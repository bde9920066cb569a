#include "cpu/tiling.h"

#include <algorithm>
#include <numeric>

#include "cpu/step.h"

namespace splitv::cpu {
namespace {

// Every piece passes over the tile, so it should stay in the first-level cache...
constexpr std::size_t kTileBytes = 16384;
// ...yet give each output a run that is worth starting...
constexpr std::size_t kRunBytes = 1024;
// ...unless that would push the tile out of the second level too.
constexpr std::size_t kLargestTile = 524288;
constexpr std::size_t kShortestRun = 256;

// The smallest first-level cache in common use.
constexpr std::size_t kCacheSets = 64;
constexpr std::size_t kCacheWays = 8;
constexpr std::size_t kMostLines = 512;

constexpr std::size_t kMostTasks = 128;

// How many rows of one column the first-level cache can hold.
std::size_t CachedRows(std::size_t stride) {
  constexpr std::size_t kWay = kCacheSets * kCacheLine;
  return std::min(kMostLines, kCacheWays * kWay / std::gcd(stride, kWay));
}

// A number of rows that fills whole vectors of the narrowest piece, and whole streamed lines.
std::size_t RowMultiple(const Split& split, std::size_t narrowest, bool streamed) {
  std::size_t multiple =
      narrowest < kWidestVector ? kWidestVector / CeilToPowerOfTwo(narrowest) : 1;
  if (!streamed) return multiple;
  for (const Piece& piece : split.pieces) {
    if (piece.width < kLongRun)
      multiple = std::max(multiple, kCacheLine / std::gcd(piece.width, kCacheLine));
  }
  return multiple;
}

void ChooseTile(const Split& split, bool streamed, Tiling& tiling) {
  const std::size_t stride = split.row_bytes;
  std::size_t narrowest = stride;
  for (const Piece& piece : split.pieces) narrowest = std::min(narrowest, piece.width);

  std::size_t rows =
      std::max({kTileBytes / stride, std::min(kRunBytes / narrowest, kLargestTile / stride),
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

}  // namespace

Tiling ChooseTiling(const Split& split, std::size_t task_bytes, bool streamed) {
  Tiling tiling{};
  ChooseTile(split, streamed, tiling);
  const std::size_t tasks =
      std::clamp<std::size_t>(split.rows * split.row_bytes / task_bytes, 1, kMostTasks);
  const std::size_t tiles = DivideUp(split.rows, tiling.tile_rows);
  tiling.task_rows = DivideUp(tiles, tasks) * tiling.tile_rows;
  const std::size_t column_bands = std::max<std::size_t>(1, tasks / tiles);
  tiling.task_columns = DivideUp(split.row_bytes, column_bands * kCacheLine) * kCacheLine;
  return tiling;
}

}  // namespace splitv::cpu
