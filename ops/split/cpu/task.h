// One thread's share of a split: it takes the plan's steps over each tile of its band.
#pragma once

#include <cstddef>
#include <vector>

#include "split/cpu/step.h"
#include "split/cpu/tiling.h"
#include "split/layout.h"

namespace splitv::cpu {

struct Job {
  const Split& split;
  const Kernels& kernels;
  const std::vector<Step>& steps;
  Tiling tiling;
};

std::size_t CountTasks(const Job& job);

// Allocates nothing, and writes no byte that another task writes.
void RunTask(const Job& job, std::size_t task) noexcept;

}  // namespace splitv::cpu
