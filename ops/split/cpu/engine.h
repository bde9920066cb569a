// The CPU copy engine. It knows nothing of onnxruntime, and owns no threads.
#pragma once

#include "simd/tasks.h"
#include "split/cpu/solitude.h"
#include "split/cpu/step.h"
#include "split/cpu/tiling.h"
#include "split/layout.h"

namespace splitv::cpu {

struct Engine {
  const Kernels* kernels;
  Limits limits;

  static Engine Tuned(const Kernels& kernels);

  // `solitude` is what a node has learnt in its earlier runs.
  void Run(const Split& split, const simd::ParallelFor& parallel_for,
           Solitude* solitude = nullptr) const;
};

}  // namespace splitv::cpu
