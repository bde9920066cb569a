// What one instruction set offers SplitGather.
#pragma once

#include <cstddef>
#include <cstdint>

#include "gather/layout.h"
#include "simd/tasks.h"

namespace splitv::gather {

// Fields that take one row each, for some rows of the output.
struct Lookups {
  const Problem& problem;
  const Field* fields;
  std::size_t count;
  std::size_t output_stride;
  simd::Range rows;
  std::size_t rows_ahead;  // how far on to prefetch; 0 for not at all
};

// Narrow fields take this many rows at a time.
inline constexpr std::size_t kBlockRows = 8;

// How many ids ahead a bag prefetches.
inline constexpr std::size_t kIdsAhead = 16;

// Some consecutive bags of one field, whose ids are known to be sound.
struct Pools {
  const Field& field;
  const void* table;
  const std::size_t* positions;  // each row's first element in the table, and then kIdsAhead more
  const std::size_t* ends;       // of each bag, among the positions
  std::size_t count;
  float* output;  // for the first bag
  std::size_t output_stride;
  bool prefetch;
};

// Returns false at an id out of range.
using CopyKernel = bool (*)(const Lookups&);
using PoolKernel = void (*)(const Pools&);

struct Kernels {
  // Widths that share a kernel for int64 ids and floats share one for all types.
  CopyKernel (*copy)(IdType ids, TableType table, std::size_t width);
  PoolKernel (*pool)(TableType table, Kind kind, std::size_t width);
};

extern const Kernels kAvx2Kernels;
extern const Kernels kNeonKernels;
extern const Kernels kPortableKernels;

}  // namespace splitv::gather
