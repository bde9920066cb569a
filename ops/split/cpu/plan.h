// Which kernel copies each piece.
#pragma once

#include <cstddef>
#include <vector>

#include "split/cpu/step.h"
#include "split/layout.h"

namespace splitv::cpu {

// Its size follows the number of pieces, never the number of rows. It borrows from the Split.
class Plan {
 public:
  Plan(const Split& split, const Kernels& kernels);
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;

  // Ordered by the offset of their first piece.
  [[nodiscard]] const std::vector<Step>& steps() const { return steps_; }

 private:
  Step StepFrom(std::size_t first);
  Step PermuteFrom(std::size_t first, std::size_t rows);
  Step TransposeFrom(std::size_t first);
  Step Group(std::size_t first, std::size_t span, std::size_t most);

  const Split& split_;
  const Kernels& kernels_;
  std::vector<Step> steps_;
  std::vector<bool> taken_;
  // Steps point into these two, which are reserved once and so never move.
  std::vector<Piece> grouped_;
  std::vector<Pattern> patterns_;
};

}  // namespace splitv::cpu
