// How a CPU kernel, which owns no threads, shares out its work.
#pragma once

#include <cstddef>
#include <functional>

namespace splitv::simd {

// Calls `run(state, i)` once for each i below `tasks`, on any threads, and waits for all.
// `run` must not throw.
using ParallelFor =
    std::function<void(void (*run)(void* state, std::size_t task), std::size_t tasks, void* state)>;

constexpr std::size_t DivideUp(std::size_t value, std::size_t divisor) {
  return (value + divisor - 1) / divisor;
}

}  // namespace splitv::simd
