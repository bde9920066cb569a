// How a split is cut into tiles that fit the cache, and into tasks for the threads.
#pragma once

#include <cstddef>

#include "core/layout.h"

namespace splitv::cpu {

// A piece this wide is copied row by row wherever it lies, and threads may share its columns.
inline constexpr std::size_t kLongRun = 1024;

// The most rows of a tile whose columns are staged.
inline constexpr std::size_t kStagedRows = 128;

struct Tiling {
  std::size_t tile_rows;
  // Rows a large power of two apart fall into the same few cache sets, and would evict each other
  // between the passes of narrow pieces. Their columns are first copied to a padded buffer.
  bool staged;
  // A task is a band of rows, or where rows are few, a band of their columns.
  std::size_t task_rows;
  std::size_t task_columns;
};

Tiling ChooseTiling(const Split& split, std::size_t task_bytes, bool streamed);

}  // namespace splitv::cpu
