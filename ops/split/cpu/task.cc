#include "split/cpu/task.h"

#include <algorithm>
#include <array>
#include <cstdint>

#include "simd/prefetch.h"

namespace splitv::cpu {
namespace {

constexpr std::size_t kStagedColumns = 256;
constexpr std::size_t kStagedStride = kStagedColumns + kCacheLine;  // an odd number of lines

constexpr std::size_t kScratchBytes = 16384;

constexpr std::size_t kLinesAhead = 2;
constexpr std::ptrdiff_t kStepsAhead = 2;

// The processor's own prefetcher keeps up with a run this long.
constexpr std::size_t kSelfPrefetchingRun = 16384;

std::size_t ColumnBands(const Job& job) {
  return DivideUp(job.split.row_bytes, job.tiling.task_columns);
}

const std::byte* At(const Tile& tile, std::size_t column) {
  return tile.input + (column - tile.first_column);
}

// The step that finishes a line of each row asks for one further to the right.
void PrefetchColumns(const Step& step, const Tile& tile) {
  if (step.run == nullptr) return;
  const Piece& last = step.pieces[step.count - 1];
  const std::size_t first_line = step.pieces->offset / kCacheLine;
  if ((last.offset + last.width) / kCacheLine == first_line) return;
  const std::uintptr_t start =
      reinterpret_cast<std::uintptr_t>(tile.input) + ((first_line + kLinesAhead) * kCacheLine);
  for (std::size_t row = 0; row < tile.rows; ++row) simd::Prefetch(start + (row * tile.stride));
}

void PrefetchOutputs(const Step& step, const Tile& tile) {
  const std::size_t width = step.pieces->width;
  const std::size_t bytes = std::min(tile.rows * width, kLongRun);
  for (std::size_t p = 0; p < step.count; ++p) {
    const auto start =
        reinterpret_cast<std::uintptr_t>(step.pieces[p].data + (tile.first_row * width));
    for (std::size_t i = 0; i < bytes; i += kCacheLine) simd::Prefetch(start + i);
  }
}

class Task {
 public:
  // The buffers are written before they are read, and too large to clear for each task.
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init)
  Task(const Job& job, std::size_t index)
      : job_(job),
        streamed_(job.tiling.traversal == Traversal::kTilesStreamed),
        first_row_(index / ColumnBands(job) * job.tiling.task_rows),
        end_row_(std::min(job.split.rows, first_row_ + job.tiling.task_rows)),
        first_column_(index % ColumnBands(job) * job.tiling.task_columns),
        end_column_(first_column_ + job.tiling.task_columns) {}

  void Run() {
    const Split& split = job_.split;
    if (job_.tiling.traversal == Traversal::kRows) {
      job_.kernels.deal(split, first_row_, end_row_);
      return;
    }
    const bool look_ahead = job_.tiling.traversal == Traversal::kTilesAhead && !job_.tiling.staged;
    const Step* const first = FirstStepFrom(first_column_, true);
    const Step* const end = FirstStepFrom(end_column_, false);
    for (std::size_t row = first_row_; row < end_row_; row += job_.tiling.tile_rows) {
      const std::size_t rows = std::min(job_.tiling.tile_rows, end_row_ - row);
      const Tile tile{split.input + (row * split.row_bytes),
                      split.row_bytes,
                      (split.rows - row) * split.row_bytes,
                      0,
                      row,
                      rows,
                      end_row_ - row};
      ahead_ =
          reinterpret_cast<std::uintptr_t>(tile.input) + (rows * (tile.stride + first_column_));
      staged_end_ = 0;
      for (const Step* step = first; step != end; ++step) {
        if (look_ahead) PrefetchColumns(*step, tile);
        if (look_ahead && end - step > kStepsAhead) PrefetchOutputs(step[kStepsAhead], tile);
        RunStep(*step, tile);
      }
    }
    if (streamed_) job_.kernels.fence();
  }

 private:
  // A step belongs to the band that it starts in, but a long run to every band that it crosses.
  [[nodiscard]] const Step* FirstStepFrom(std::size_t column, bool with_crossing) const {
    const Step* const steps = job_.steps.data();
    return std::partition_point(steps, steps + job_.steps.size(), [&](const Step& step) {
      const Piece& piece = *step.pieces;
      return with_crossing && piece.width >= kLongRun ? piece.offset + piece.width <= column
                                                      : piece.offset < column;
    });
  }

  void RunStep(const Step& step, const Tile& tile) {
    if (step.pieces->width >= kLongRun) {
      CopyLongRuns(*step.pieces, tile);
      return;
    }
    const Tile& source = job_.tiling.staged && step.run != nullptr ? Stage(step, tile) : tile;
    if (streamed_) {
      StreamStep(step, source);
    } else {
      CopyStep(step, source);
    }
  }

  void CopyStep(const Step& step, const Tile& tile) const {
    if (step.run != nullptr) {
      step.run(step, tile);
      return;
    }
    const Piece& piece = *step.pieces;
    job_.kernels.copy({piece.data + (tile.first_row * piece.width), piece.width,
                       At(tile, piece.offset), tile.stride, piece.width, tile.rows});
  }

  void CopyLongRuns(const Piece& piece, const Tile& tile) {
    const std::size_t start = std::max(piece.offset, first_column_);
    const std::size_t width = std::min(piece.offset + piece.width, end_column_) - start;
    const Runs runs{piece.data + (tile.first_row * piece.width) + (start - piece.offset),
                    piece.width,
                    At(tile, start),
                    tile.stride,
                    width,
                    tile.rows};
    if (streamed_) {
      Stream(runs);
    } else {
      job_.kernels.copy(runs);
    }
  }

  // Returns a copy of the tile's columns that holds the step's, reusing the last one if it does.
  const Tile& Stage(const Step& step, const Tile& tile) {
    const Piece& last = step.pieces[step.count - 1];
    if (last.offset + last.width > staged_end_) {
      const std::size_t start = step.pieces->offset;
      staged_end_ = std::min(start + kStagedColumns, tile.stride);
      job_.kernels.copy({stage_.data(), kStagedStride, At(tile, start), tile.stride,
                         staged_end_ - start, tile.rows});
      staged_ = {stage_.data(),  kStagedStride, stage_.size(),     start,
                 tile.first_row, tile.rows,     tile.writable_rows};
    }
    return staged_;
  }

  // Streaming needs whole lines, so the step first writes to a buffer that stays in the cache.
  void StreamStep(const Step& step, const Tile& tile) {
    const std::size_t width = step.pieces->width;
    const std::size_t share = kScratchBytes / CeilToPowerOfTwo(step.count);
    const std::size_t batch = share / CeilToPowerOfTwo(width);
    for (std::size_t p = 0; p < step.count; ++p) {
      buffered_[p] = {scratch_.data() + (p * (share + kWidestVector)), step.pieces[p].offset,
                      width};
    }
    for (std::size_t row = 0; row < tile.rows; row += batch) {
      const std::size_t skipped = row * tile.stride;
      const std::size_t rows = std::min(batch, tile.rows - row);
      CopyStep({step.run, buffered_.data(), step.count, step.pattern},
               {tile.input + skipped, tile.stride, tile.readable - skipped, tile.first_column, 0,
                rows, (share + kWidestVector) / width});
      for (std::size_t p = 0; p < step.count; ++p) {
        Stream({step.pieces[p].data + ((tile.first_row + row) * width), 0, buffered_[p].data, 0,
                rows * width, 1},
               true);
      }
    }
  }

  // Passes over a tile hop between rows, which the processor does not foresee. So each line that
  // goes out asks for one line of the next tile, in order.
  void Stream(const Runs& runs, bool buffered = false) {
    const bool foreseen = !buffered && runs.width >= kSelfPrefetchingRun;
    job_.kernels.stream(runs, foreseen ? reinterpret_cast<std::uintptr_t>(runs.from) : ahead_);
    ahead_ += runs.rows * runs.width;
  }

  alignas(kCacheLine) std::array<std::byte, kStagedRows * kStagedStride> stage_;
  alignas(kCacheLine) std::array<std::byte, kScratchBytes + (kWindow * kWidestVector)> scratch_;
  const Job& job_;
  bool streamed_;
  std::size_t first_row_;
  std::size_t end_row_;
  std::size_t first_column_;
  std::size_t end_column_;
  std::array<Piece, kWindow> buffered_{};  // a step's pieces, redirected to scratch_
  Tile staged_{};
  std::size_t staged_end_ = 0;
  std::uintptr_t ahead_ = 0;  // not a pointer, since it runs off the end of the input
};

}  // namespace

std::size_t CountTasks(const Job& job) {
  return DivideUp(job.split.rows, job.tiling.task_rows) * ColumnBands(job);
}

void RunTask(const Job& job, std::size_t task) noexcept { Task(job, task).Run(); }

}  // namespace splitv::cpu
