// SplitMatMul on the CPU. It knows nothing of onnxruntime, and owns no threads.
#pragma once

#include <cstddef>
#include <vector>

#include "matmul/cpu/panel.h"
#include "matmul/layout.h"
#include "simd/isa.h"
#include "simd/tasks.h"

namespace splitv::matmul {

// Holds the parameters, packed in the order in which the kernels read them.
class Engine {
 public:
  // The multiply-adds that are worth handing to another thread.
  static constexpr std::size_t kTaskCost = 262144;

  Engine(const Layout& layout, const Parameters& parameters, simd::Isa isa,
         std::size_t task_cost = kTaskCost);

  // Reads no parameters from the problem.
  void Run(const Problem& problem, const simd::ParallelFor& parallel_for) const;

 private:
  // Panels of one kernel, whose weights stay in a core's own caches while the rows pass.
  struct Group {
    Kernel kernel;
    std::size_t first_panel;
    std::size_t count;
    std::size_t packed;
  };

  void Multiply(const Problem& problem, simd::Range rows, simd::Range groups) const;
  void Activate(const Problem& problem, simd::Range rows) const;

  const Layout& layout_;
  const Kernels& kernels_;
  std::size_t task_cost_;
  std::vector<Panel> panels_;
  std::vector<Group> groups_;
  std::vector<float> packed_;
};

}  // namespace splitv::matmul
