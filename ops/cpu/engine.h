// The CPU copy engine. It knows nothing of onnxruntime, and owns no threads.
#pragma once

#include <cstddef>
#include <functional>

#include "core/layout.h"
#include "cpu/step.h"
#include "cpu/tiling.h"

namespace splitv::cpu {

// Calls `run(state, i)` once for each i below `tasks`, on any threads, and waits for all.
using ParallelFor =
    std::function<void(void (*run)(void* state, std::size_t task), std::size_t tasks, void* state)>;

struct Engine {
  const Kernels* kernels;
  Limits limits;

  static Engine Tuned(const Kernels& kernels);

  void Run(const Split& split, const ParallelFor& parallel_for) const;
};

}  // namespace splitv::cpu
