#include "cpu/engine.h"

#include <algorithm>

#include "cpu/plan.h"
#include "cpu/processor.h"
#include "cpu/task.h"
#include "cpu/tiling.h"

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
  const std::size_t cache = ThisProcessor().cache_bytes;
  // Input and outputs then overflow the cache together, so the next operator reads from memory
  // either way.
  const std::size_t stream_from =
      (cache == 0 ? kLargestUsefulCache : std::min(cache, kLargestUsefulCache)) / 2;
  return {&kernels, kTaskBytes, stream_from};
}

void Engine::Run(const Split& split, const ParallelFor& parallel_for) const {
  const std::size_t bytes = split.rows * split.row_bytes;
  if (bytes < 2 * task_bytes &&
      (split.rows <= kFewRows || split.rows * split.pieces.size() <= kFewRuns)) {
    CopyUnplanned(split);
    return;
  }
  const bool streamed = kernels->stream != nullptr && bytes >= stream_from;
  const Plan plan(split, *kernels);
  Job job{split, *kernels, plan.steps(), ChooseTiling(split, task_bytes, streamed), streamed};
  const std::size_t tasks = CountTasks(job);
  if (tasks == 1) {
    RunTask(job, 0);
  } else {
    parallel_for([](void* state, std::size_t task) { RunTask(*static_cast<Job*>(state), task); },
                 tasks, &job);
  }
}

}  // namespace splitv::cpu
