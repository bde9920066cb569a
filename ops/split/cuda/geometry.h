// The sizes that the plan and the kernels must agree on.
#pragma once

#include <cstdint>

#include "cuda/threads.h"

namespace splitv::cuda {

// A block of the gather path moves one chunk: two vectors a thread.
constexpr std::uint32_t kChunkVectors = 2 * kBlockThreads;

// The capacities of the piece table. Each is a kernel, since a launch pays for its whole parameter.
constexpr std::uint32_t kSmallTable = 8;
constexpr std::uint32_t kMediumTable = 64;
constexpr std::uint32_t kLargeTable = 512;

// Where a tile's byte lies in shared memory. A gap of one vector after every 128 bytes spreads
// the rows of a column over the banks.
SPLITV_HOST_DEVICE constexpr std::uint32_t StagedOffset(std::uint32_t byte) {
  return byte + (byte / 128 * kVectorBytes);
}

}  // namespace splitv::cuda
