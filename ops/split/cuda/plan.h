// Turns a split into kernel launches. It reads addresses, never the memory behind them.
#pragma once

#include <cstdint>
#include <vector>

#include "split/layout.h"

namespace splitv::cuda {

enum class Path : std::uint8_t { kGather, kStaged };

// One launch: a run of neighbouring pieces. Pitch and offsets count units.
struct Launch {
  Path path = Path::kGather;
  std::uint32_t unit_bytes = 0;
  bool wide_index = false;      // Positions inside a tile need 64 bits.
  const void* input = nullptr;  // The run's first column in the first row.
  std::uint64_t rows = 0;
  std::uint64_t pitch = 0;       // From one input row to the next.
  std::uint32_t tile_shift = 0;  // A tile has 2^tile_shift rows.
  std::uint64_t blocks_per_tile = 0;
  std::uint64_t blocks = 0;
  std::uint32_t shared_bytes = 0;
  std::vector<std::uint64_t> offsets;  // Each piece's first column, then the run's width.
  std::vector<void*> outputs;          // Null for columns that nobody wants.
};

// One launch for every 512 pieces. Throws std::length_error for a grid that no device can run.
std::vector<Launch> Plan(const Split& split);

}  // namespace splitv::cuda
