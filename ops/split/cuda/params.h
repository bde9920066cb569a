// The kernels' parameter, and the choice of the variant that runs a launch.
#pragma once

#include <vector_types.h>

#include <cstddef>
#include <cstdint>

#include "split/cuda/geometry.h"
#include "split/cuda/plan.h"

namespace splitv::cuda {

// A `Launch` as plain data. It travels by value, so a call uploads nothing and a graph can hold it.
template <Path kPathTaken, typename UnitType, typename IndexType, std::uint32_t kCapacity>
struct Params {
  using Unit = UnitType;
  using Index = IndexType;
  static constexpr Path kPath = kPathTaken;

  const Unit* input;
  std::uint64_t rows;
  Index pitch;
  std::uint32_t tile_shift;
  std::uint32_t blocks_per_tile;
  std::uint32_t pieces;
  Index offsets[kCapacity + 1];
  Unit* outputs[kCapacity];
};

static_assert(sizeof(Params<Path::kGather, uint4, std::uint64_t, kLargeTable>) <=
              kMaxParameterBytes);

template <Path kPath, typename Unit, typename Index, std::uint32_t kCapacity>
Params<kPath, Unit, Index, kCapacity> MakeParams(const Launch& launch) {
  Params<kPath, Unit, Index, kCapacity> params{};
  params.input = static_cast<const Unit*>(launch.input);
  params.rows = launch.rows;
  params.pitch = static_cast<Index>(launch.pitch);
  params.tile_shift = launch.tile_shift;
  params.blocks_per_tile = static_cast<std::uint32_t>(launch.blocks_per_tile);
  params.pieces = static_cast<std::uint32_t>(launch.outputs.size());
  for (std::size_t i = 0; i < launch.outputs.size(); ++i) {
    params.offsets[i + 1] = static_cast<Index>(launch.offsets[i + 1]);
    params.outputs[i] = static_cast<Unit*>(launch.outputs[i]);
  }
  return params;
}

template <Path kPath, typename Unit, typename Run>
auto WithTable(const Launch& launch, const Run& run) {
  if (launch.outputs.size() <= kSmallTable) {
    return run(MakeParams<kPath, Unit, std::uint32_t, kSmallTable>(launch));
  }
  if (launch.outputs.size() <= kMediumTable) {
    return run(MakeParams<kPath, Unit, std::uint32_t, kMediumTable>(launch));
  }
  return run(MakeParams<kPath, Unit, std::uint32_t, kLargeTable>(launch));
}

template <typename Unit, typename Run>
auto WithUnit(const Launch& launch, const Run& run) {
  // Beside the gigabytes of such a tensor the parameter costs nothing, so one table serves all.
  if (launch.wide_index) {
    return run(MakeParams<Path::kGather, Unit, std::uint64_t, kLargeTable>(launch));
  }
  if constexpr (sizeof(Unit) < kVectorBytes) {
    if (launch.path == Path::kStaged) {
      return WithTable<Path::kStaged, Unit>(launch, run);
    }
  }
  return WithTable<Path::kGather, Unit>(launch, run);
}

// Calls `run` with the launch's `Params`, whose type names the kernel.
template <typename Run>
auto WithParams(const Launch& launch, const Run& run) {
  switch (launch.unit_bytes) {
    case 1:
      return WithUnit<std::uint8_t>(launch, run);
    case 2:
      return WithUnit<std::uint16_t>(launch, run);
    case 4:
      return WithUnit<std::uint32_t>(launch, run);
    case 8:
      return WithUnit<uint2>(launch, run);
    default:
      return WithUnit<uint4>(launch, run);
  }
}

}  // namespace splitv::cuda
