// How a CPU kernel, which owns no threads, shares out its work.
#pragma once

#include <algorithm>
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

struct Range {
  std::size_t first;
  std::size_t end;
};

// Part `index` of [0, size) cut into `parts` that differ by one at most.
constexpr Range Share(std::size_t size, std::size_t parts, std::size_t index) {
  return {size * index / parts, size * (index + 1) / parts};
}

// onnxruntime's pool has no cost model, and does not say how many threads it has.
constexpr std::size_t CountTasks(std::size_t cost, std::size_t task_cost) {
  constexpr std::size_t kMostTasks = 128;
  return std::clamp<std::size_t>(cost / task_cost, 1, kMostTasks);
}

// Calls `body` for [0, size) in ranges of `step`. A single range never reaches the pool.
template <class Body>
void ForEachRange(const ParallelFor& parallel_for, std::size_t size, std::size_t step,
                  const Body& body) {
  if (step >= size) {
    body(Range{0, size});
    return;
  }
  auto task = [&](std::size_t i) { body(Range{i * step, std::min(size, (i + 1) * step)}); };
  parallel_for([](void* state, std::size_t i) { (*static_cast<decltype(task)*>(state))(i); },
               DivideUp(size, step), &task);
}

}  // namespace splitv::simd
