#include "split/cpu/engine.h"

#include <algorithm>

#include "simd/processor.h"
#include "split/cpu/plan.h"
#include "split/cpu/task.h"

namespace splitv::cpu {
namespace {

constexpr std::size_t kTaskBytes = 131072;
// A larger last-level cache is shared by so many cores that one split cannot count on it.
constexpr std::size_t kLargestUsefulCache = std::size_t{32} << 20;

// With so few rows, or so few runs in all, a plan costs more than it saves.
constexpr std::size_t kFewRows = 4;
constexpr std::size_t kFewRuns = 64;

void CopyUnplanned(const Split& split) {
  for (const Piece& piece : split.pieces) {
    CopyWithMemcpy({piece.data, piece.width, split.input + piece.offset, split.row_bytes,
                    piece.width, split.rows});
  }
}

}  // namespace

Engine Engine::Tuned(const Kernels& kernels) {
  const std::size_t known = simd::ThisProcessor().cache_bytes;
  const std::size_t cache = known == 0 ? kLargestUsefulCache : std::min(known, kLargestUsefulCache);
  return {&kernels, {kTaskBytes, cache / 2}};
}

void Engine::Run(const Split& split, const simd::ParallelFor& parallel_for,
                 Solitude* solitude) const {
  const bool one_task = split.rows * split.row_bytes / 2 < limits.task_bytes;
  if (one_task && (split.rows <= kFewRows || split.rows * split.pieces.size() <= kFewRuns)) {
    CopyUnplanned(split);
    return;
  }
  const Tiling tiling = ChooseTiling(split, limits, kernels->stream != nullptr);
  // The C library picks its method by a run's length, so a run cut into tasks can lose to a whole
  // one. A lone thread therefore makes the very calls that the built-in Split makes.
  const bool plain = solitude != nullptr && tiling.traversal != Traversal::kTilesStreamed &&
                     split.row_bytes >= split.pieces.size() * kMemcpyRun;
  if (plain && solitude->Expected()) {
    CopyUnplanned(split);
    return;
  }
  const Plan plan(split, *kernels);
  Job job{split, *kernels, plan.steps(), tiling};
  const std::size_t tasks = CountTasks(job);
  if (tasks == 1) {
    RunTask(job, 0);
  } else if (plain) {
    solitude->Offer(parallel_for, tasks, [&](std::size_t task) { RunTask(job, task); });
  } else {
    parallel_for([](void* state, std::size_t task) { RunTask(*static_cast<Job*>(state), task); },
                 tasks, &job);
  }
}

}  // namespace splitv::cpu
