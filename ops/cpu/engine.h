// The CPU copy engine. It knows nothing of onnxruntime, and owns no threads.
#pragma once

#include <cstddef>
#include <functional>

#include "core/layout.h"
#include "cpu/step.h"

namespace splitv::cpu {

// Calls `run(state, i)` once for each i below `tasks`, on any threads, and waits for all.
using ParallelFor =
    std::function<void(void (*run)(void* state, std::size_t task), std::size_t tasks, void* state)>;

struct Engine {
  const Kernels* kernels;
  std::size_t task_bytes;   // the least work that is worth handing to another thread
  std::size_t stream_from;  // from this size on, outputs are written past the cache

  static Engine Tuned(const Kernels& kernels);

  void Run(const Split& split, const ParallelFor& parallel_for) const;
};

}  // namespace splitv::cpu
