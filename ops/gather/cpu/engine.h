// SplitGather on the CPU. It knows nothing of onnxruntime, and owns no threads.
#pragma once

#include <cstddef>
#include <vector>

#include "gather/cpu/kernels.h"
#include "gather/layout.h"
#include "simd/isa.h"
#include "simd/tasks.h"

namespace splitv::gather {

struct Limits {
  std::size_t task_bytes = 131072;  // the least work that is worth handing to another thread
  std::size_t cached_bytes = std::size_t{2} << 20;  // a larger table is prefetched
};

// Sorts the fields by the kernel that they need, once. It borrows the Layout.
class Engine {
 public:
  Engine(const Layout& layout, simd::Isa isa, const Limits& limits = {});

  // Throws std::invalid_argument at a bad id or offset.
  void Run(const Problem& problem, const simd::ParallelFor& parallel_for) const;

 private:
  void AddDense(const Field& field);
  void AddLookup(const Field& field);

  [[nodiscard]] bool Prefetches(const Problem& problem) const;
  [[nodiscard]] bool Copy(const Problem& problem, simd::Range rows) const;
  [[nodiscard]] bool Pool(const Problem& problem, simd::Range rows,
                          simd::Range fields) const noexcept;

  const Layout& layout_;
  const Kernels& kernels_;
  Limits limits_;
  std::vector<Field> dense_;                 // with neighbours merged
  std::vector<std::vector<Field>> lookups_;  // a list for each kernel
  std::vector<Field> bags_;
  std::size_t copied_width_ = 0;  // of the dense fields and the lookups
  std::size_t pooled_width_ = 0;  // of the bags, each times its length
};

}  // namespace splitv::gather
