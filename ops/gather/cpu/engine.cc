#include "gather/cpu/engine.h"

#include <algorithm>
#include <atomic>
#include <new>

#include "gather/cpu/bags.h"
#include "gather/cpu/faults.h"
#include "gather/cpu/ids.h"
#include "simd/processor.h"

namespace splitv::gather {
namespace {

using simd::DivideUp;
using simd::Range;

// Each kernel passes over a tile of the output, which should stay in the first-level cache.
constexpr std::size_t kTileFloats = 4096;
constexpr std::size_t kLookupsAhead = 24;
// A field pools this many bags before the next one's turn, which keeps its table in the cache.
constexpr std::size_t kTileBags = 128;

const Kernels& KernelsFor([[maybe_unused]] simd::Isa isa) {
#ifdef SPLITV_X86
  if (isa == simd::Isa::kAvx512 || isa == simd::Isa::kAvx2) return kAvx2Kernels;
#endif
#ifdef SPLITV_NEON
  if (isa == simd::Isa::kNeon) return kNeonKernels;
#endif
  return kPortableKernels;
}

// Divides, and rounds up to whole blocks of rows.
std::size_t InBlocks(std::size_t value, std::size_t divisor) {
  return DivideUp(value, divisor * kBlockRows) * kBlockRows;
}

template <class Id>
void CopyDense(const Id* ids, const Problem& problem, const Field& field, std::size_t stride,
               Range rows) {
  const std::size_t step = problem.ids.column_stride;
  for (std::size_t row = rows.first; row < rows.end; ++row) {
    const Id* const from = ids + (row * problem.ids.row_stride) + (field.column * step);
    float* const to = problem.output + (row * stride) + field.output;
    if (step == 1) {
      std::transform(from, from + field.width, to, [](Id id) { return static_cast<float>(id); });
      continue;
    }
    for (std::size_t i = 0; i < field.width; ++i) to[i] = static_cast<float>(from[i * step]);
  }
}

}  // namespace

Engine::Engine(const Layout& layout, simd::Isa isa, const Limits& limits)
    : layout_(layout), kernels_(KernelsFor(isa)), limits_(limits) {
  for (const Field& field : layout.fields) {
    if (layout.bags != Bags::kFixed || field.length > 1) {
      bags_.push_back(field);
      pooled_width_ += std::size_t{field.width} * field.length;
      continue;
    }
    copied_width_ += field.width;
    if (field.kind == Kind::kDense) {
      AddDense(field);
    } else {
      AddLookup(field);
    }
  }
}

void Engine::AddDense(const Field& field) {
  if (!dense_.empty()) {
    Field& last = dense_.back();
    if (last.column + last.width == field.column && last.output + last.width == field.output) {
      last.width += field.width;
      return;
    }
  }
  dense_.push_back(field);
}

void Engine::AddLookup(const Field& field) {
  const auto kernel = [&](const Field& of) {
    return kernels_.copy(IdType::kInt64, TableType::kFloat, of.width);
  };
  for (std::vector<Field>& alike : lookups_) {
    if (kernel(alike.front()) == kernel(field)) {
      alike.push_back(field);
      return;
    }
  }
  lookups_.push_back({field});
}

void Engine::Run(const Problem& problem, const simd::ParallelFor& parallel_for) const {
  // A row from memory takes several times as long as one from the cache.
  const std::size_t task_floats =
      DivideUp(limits_.task_bytes, sizeof(float) * (Prefetches(problem) ? 4 : 1));
  std::atomic<bool> failed{false};
  const auto note = [&](bool sound) {
    if (!sound) failed.store(true, std::memory_order_relaxed);
  };
  if (copied_width_ != 0) {
    const std::size_t tasks = simd::CountTasks(problem.rows * copied_width_, task_floats);
    simd::ForEachRange(parallel_for, problem.rows, InBlocks(problem.rows, tasks),
                       [&](Range rows) { note(Copy(problem, rows)); });
  }
  if (!bags_.empty()) {
    const std::size_t tasks =
        simd::CountTasks(std::max(problem.rows, problem.ids.rows) * pooled_width_, task_floats);
    // A task is a band of rows, and where rows are few, a band of their fields.
    const std::size_t row_bands = std::min(tasks, DivideUp(problem.rows, kTileBags));
    const std::size_t field_bands = std::min(tasks / row_bands, bags_.size());
    simd::ForEachRange(parallel_for, row_bands * field_bands, 1, [&](Range task) {
      note(Pool(problem, simd::Share(problem.rows, row_bands, task.first % row_bands),
                simd::Share(bags_.size(), field_bands, task.first / row_bands)));
    });
  }
  if (failed.load(std::memory_order_relaxed)) ThrowFault(layout_, problem);
}

bool Engine::Prefetches(const Problem& problem) const {
  return layout_.table_size * ElementBytes(problem.table_type) > limits_.cached_bytes;
}

bool Engine::Copy(const Problem& problem, Range rows) const {
  const std::size_t tile_rows =
      dense_.size() + lookups_.size() == 1 ? problem.rows : InBlocks(kTileFloats, copied_width_);
  for (std::size_t row = rows.first; row < rows.end; row += tile_rows) {
    const Range tile{row, std::min(rows.end, row + tile_rows)};
    for (const std::vector<Field>& fields : lookups_) {
      const CopyKernel copy =
          kernels_.copy(problem.ids.type, problem.table_type, fields.front().width);
      const std::size_t ahead = Prefetches(problem) ? DivideUp(kLookupsAhead, fields.size()) : 0;
      if (!copy({problem, fields.data(), fields.size(), layout_.width, tile, ahead})) return false;
    }
    WithData(problem.ids, [&](const auto* ids) {
      for (const Field& field : dense_) CopyDense(ids, problem, field, layout_.width, tile);
    });
  }
  return true;
}

bool Engine::Pool(const Problem& problem, Range rows, Range fields) const noexcept try {
  BagList list;
  for (std::size_t row = rows.first; row < rows.end; row += kTileBags) {
    const Range tile{row, std::min(rows.end, row + kTileBags)};
    for (std::size_t i = fields.first; i < fields.end; ++i) {
      const Field& field = bags_[i];
      if (!list.Read(problem, field, layout_.bags, tile)) return false;
      kernels_.pool(problem.table_type, field.kind, field.width)(
          {field, problem.table, list.positions.data(), list.ends.data(), list.ends.size(),
           problem.output + (row * layout_.width) + field.output, layout_.width,
           Prefetches(problem)});
    }
  }
  return true;
} catch (const std::bad_alloc&) {
  return false;
}

}  // namespace splitv::gather
