#include "matmul/cpu/engine.h"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <tuple>

#include "simd/processor.h"

namespace splitv::matmul {
namespace {

using simd::DivideUp;
using simd::Range;

constexpr std::size_t kLineFloats = simd::kCacheLine / sizeof(float);
constexpr std::size_t kGroupFloats = 16384;
// Every kernel's row count divides these.
constexpr std::size_t kFewestTileRows = 24;
constexpr std::size_t kMostTileRows = 96;

const Kernels& KernelsFor([[maybe_unused]] simd::Isa isa) {
#ifdef SPLITV_X86
  if (isa == simd::Isa::kAvx512) return kAvx512Kernels;
  if (isa == simd::Isa::kAvx2) return kAvx2Kernels;
#endif
#ifdef SPLITV_NEON
  if (isa == simd::Isa::kNeon) return kNeonKernels;
#endif
  return kPortableKernels;
}

struct Cut {
  const Layer* layer;
  Panel panel;
  Kernel kernel;

  [[nodiscard]] std::size_t PackedSize() const {
    return (panel.depth + std::size_t{1}) * kernel.width;
  }
};

// The layers' panels, with those of one kernel together.
std::vector<Cut> CutLayers(const Layout& layout, const Kernels& kernels) {
  std::vector<Cut> cuts;
  for (const Layer& layer : layout.layers) {
    for (std::uint32_t done = 0; done < layer.width; done += cuts.back().panel.width) {
      const std::uint32_t left = layer.width - done;
      // So few columns would leave most of each vector idle.
      const bool is_deep = left < 4 && layer.depth >= 8 * left * left;
      const Kernel kernel = is_deep ? kernels.dot : kernels.choose(left);
      const auto width = std::min(left, static_cast<std::uint32_t>(kernel.width));
      cuts.push_back({&layer, {layer.start, layer.depth, layer.output + done, width}, kernel});
    }
  }
  // The widest come first, and so stay aligned.
  std::sort(cuts.begin(), cuts.end(), [](const Cut& a, const Cut& b) {
    return std::tie(b.kernel.width, a.panel.output) < std::tie(a.kernel.width, b.panel.output);
  });
  return cuts;
}

void Pack(const Cut& cut, const Parameters& parameters, float* to) {
  const auto& [layer, panel, kernel] = cut;
  if (parameters.bias != nullptr) std::copy_n(parameters.bias + panel.output, panel.width, to);
  const float* matrix = parameters.weights + layer->weights + (panel.output - layer->output);
  for (std::size_t k = 0; k < panel.depth; ++k) {
    std::copy_n(matrix + (k * layer->width), panel.width, to + ((k + 1) * kernel.width));
  }
}

}  // namespace

Engine::Engine(const Layout& layout, const Parameters& parameters, simd::Isa isa,
               std::size_t task_cost)
    : layout_(layout), kernels_(KernelsFor(isa)), task_cost_(task_cost) {
  const std::vector<Cut> cuts = CutLayers(layout, kernels_);
  std::size_t size = kLineFloats;
  for (const Cut& cut : cuts) size += cut.PackedSize();
  packed_.resize(size);

  std::size_t at =
      (0 - reinterpret_cast<std::uintptr_t>(packed_.data())) % simd::kCacheLine / sizeof(float);
  for (const Cut& cut : cuts) {
    const bool joins = !groups_.empty() && groups_.back().kernel.run == cut.kernel.run &&
                       at + cut.PackedSize() - groups_.back().packed <= kGroupFloats;
    if (!joins) groups_.push_back({cut.kernel, panels_.size(), 0, at});
    ++groups_.back().count;
    panels_.push_back(cut.panel);
    Pack(cut, parameters, packed_.data() + at);
    at += cut.PackedSize();
  }
}

void Engine::Run(const Problem& problem, const simd::ParallelFor& parallel_for) const {
  const std::size_t tasks = simd::CountTasks(problem.rows * packed_.size(), task_cost_);
  const std::size_t blocks = DivideUp(problem.rows, kFewestTileRows);
  const Range all_groups{0, groups_.size()};
  // With few rows each thread would read all the weights, so there they share out the groups.
  if (problem.rows <= kMostTileRows && groups_.size() > blocks) {
    const Range rows{0, problem.rows};
    const std::size_t step = DivideUp(groups_.size(), tasks);
    simd::ForEachRange(parallel_for, groups_.size(), step,
                       [&](Range groups) { Multiply(problem, rows, groups); });
    if (layout_.activation <= Activation::kRelu) return;
    simd::ForEachRange(parallel_for, problem.rows, DivideUp(problem.rows, tasks),
                       [&](Range some) { Activate(problem, some); });
    return;
  }
  const std::size_t least = std::min(kMostTileRows, DivideUp(blocks, 8) * kFewestTileRows);
  const std::size_t step = std::max(least, DivideUp(blocks, tasks) * kFewestTileRows);
  simd::ForEachRange(parallel_for, problem.rows, step, [&](Range rows) {
    for (std::size_t row = rows.first; row < rows.end; row += kMostTileRows) {
      const Range tile{row, std::min(rows.end, row + kMostTileRows)};
      Multiply(problem, tile, all_groups);
      Activate(problem, tile);
    }
  });
}

void Engine::Multiply(const Problem& problem, Range rows, Range groups) const {
  const float floor =
      layout_.activation == Activation::kRelu ? 0 : -std::numeric_limits<float>::infinity();
  for (std::size_t i = groups.first; i < groups.end; ++i) {
    const Group& group = groups_[i];
    group.kernel.run({&panels_[group.first_panel], group.count, &packed_[group.packed],
                      problem.input + (rows.first * problem.columns), problem.columns,
                      problem.output + (rows.first * layout_.width), layout_.width,
                      rows.end - rows.first, floor});
  }
}

void Engine::Activate(const Problem& problem, Range rows) const {
  kernels_.activate(layout_.activation, layout_.alpha,
                    problem.output + (rows.first * layout_.width),
                    (rows.end - rows.first) * layout_.width);
}

}  // namespace splitv::matmul
