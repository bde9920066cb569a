// How a split is cut into tiles that fit the cache, and into tasks for the threads.
#pragma once

#include <cstddef>
#include <cstdint>

#include "split/layout.h"

namespace splitv::cpu {

// A piece this wide is copied row by row wherever it lies, and threads may share its columns.
inline constexpr std::size_t kLongRun = 1024;

// The most rows of a tile whose columns are staged.
inline constexpr std::size_t kStagedRows = 128;

struct Limits {
  std::size_t task_bytes;   // the least work that is worth handing to another thread
  std::size_t cache_bytes;  // the largest tensor that the cache holds together with its outputs
};

enum class Traversal : std::uint8_t {
  // Each step passes over a tile of rows.
  kTiles,
  // The same, asking for lines ahead: long rows make more streams than the processor can follow.
  kTilesAhead,
  // The same, writing past the cache: the next operator would have to read from memory anyway.
  kTilesStreamed,
  // A few wide pieces need no tiles. The input is read strictly in order.
  kRows,
};

struct Tiling {
  Traversal traversal;
  std::size_t tile_rows;
  // Rows a large power of two apart fall into the same few cache sets, and would evict each other
  // between the passes of narrow pieces. Their columns are first copied to a padded buffer.
  bool staged;
  // A task is a band of rows, or where rows are few, a band of their columns.
  std::size_t task_rows;
  std::size_t task_columns;
};

Tiling ChooseTiling(const Split& split, const Limits& limits, bool can_stream);

}  // namespace splitv::cpu
