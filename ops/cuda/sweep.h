// How the threads of a fused op cover its output. A piece is a field or a layer.
//
// Threads are numbered along the output's rows, so a warp stores neighbouring bytes. Each has one
// unit of columns, 1 float or 4, and keeps it in every row that it takes. It therefore looks for
// its piece only once.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "cuda/threads.h"

namespace splitv::cuda {

// The capacities of the table of pieces. Each is a kernel, since a launch pays for its whole
// parameter.
constexpr std::uint32_t kFewPieces = 64;
constexpr std::uint32_t kManyPieces = 640;

// A thread takes this many rows, or ids of a bag, at once, so that their loads overlap.
constexpr std::uint32_t kAtOnce = 4;

// Threads share out rows only beyond this number, which is about what a large card holds.
constexpr std::uint64_t kThreadsToFill = std::uint64_t{1} << 17U;

// With a row's units on top, threads are still numbered in 32 bits.
constexpr std::uint64_t kMostThreads = std::uint64_t{1} << 30U;

struct Sweep {
  std::uint64_t rows;
  std::uint32_t pitch;  // of the output, in floats
  std::uint32_t pieces;
  std::uint32_t units;     // in one row of these pieces
  std::uint32_t row_step;  // from one row of a thread to its next

  [[nodiscard]] SPLITV_HOST_DEVICE std::uint32_t Threads() const { return units * row_step; }
  [[nodiscard]] std::uint64_t Blocks() const { return DivideUp(Threads(), kBlockThreads); }
};

// first, first + step, ... below end.
struct Steps {
  std::uint64_t first;
  std::uint64_t step;
  std::uint64_t end;

  [[nodiscard]] SPLITV_HOST_DEVICE bool Has(std::uint32_t i) const {
    return first + (i * step) < end;
  }

  // Past the end it repeats the first, so that a load from there needs no branch.
  [[nodiscard]] SPLITV_HOST_DEVICE std::uint64_t At(std::uint32_t i) const {
    return Has(i) ? first + (i * step) : first;
  }

  SPLITV_HOST_DEVICE void Skip(std::uint32_t count) { first += count * step; }
};

// One thread's part of the output.
struct Share {
  std::uint32_t column;  // within its piece
  Steps rows;
  float* output;  // its column, in row 0
  std::uint32_t pitch;

  [[nodiscard]] SPLITV_HOST_DEVICE float* In(std::uint64_t row) const {
    return output + (row * pitch);
  }
};

// One launch: a run of neighbouring pieces.
template <typename Piece, typename Arguments>
struct SweepLaunch {
  Arguments arguments;
  Sweep sweep;
  std::uint32_t unit;
  const Piece* pieces;  // borrowed
};

// One launch for every kManyPieces. `unit` divides every width.
template <typename Piece, typename Arguments>
std::vector<SweepLaunch<Piece, Arguments>> PlanSweeps(const std::vector<Piece>& pieces,
                                                      const Arguments& arguments,
                                                      std::uint32_t unit,
                                                      std::uint32_t rows_a_thread) {
  const std::uint64_t rows = arguments.problem.rows;
  const std::uint32_t pitch = pieces.back().output + pieces.back().width;
  std::vector<SweepLaunch<Piece, Arguments>> launches;
  for (std::size_t first = 0; first < pieces.size(); first += kManyPieces) {
    const auto count =
        static_cast<std::uint32_t>(std::min<std::size_t>(kManyPieces, pieces.size() - first));
    const Piece& last = pieces[first + count - 1];
    const std::uint32_t units = (last.output + last.width - pieces[first].output) / unit;
    const std::uint64_t wanted =
        std::max(DivideUp(rows, rows_a_thread), DivideUp(kThreadsToFill, units));
    const auto row_step =
        static_cast<std::uint32_t>(std::min({rows, wanted, DivideUp(kMostThreads, units)}));
    launches.push_back({arguments, {rows, pitch, count, units, row_step}, unit, &pieces[first]});
  }
  return launches;
}

// A launch as plain data. It travels by value, so a call uploads nothing and a graph can hold it.
template <typename WorkType, typename Piece, typename Arguments, std::uint32_t kCapacity>
struct SweepParams {
  using Work = WorkType;

  Arguments arguments;
  Sweep sweep;
  Piece pieces[kCapacity];
};

template <typename Work, std::uint32_t kCapacity, typename Piece, typename Arguments>
auto MakeSweepParams(const SweepLaunch<Piece, Arguments>& launch) {
  SweepParams<Work, Piece, Arguments, kCapacity> params{launch.arguments, launch.sweep, {}};
  static_assert(sizeof(params) <= kMaxParameterBytes);
  std::copy_n(launch.pieces, launch.sweep.pieces, params.pieces);
  return params;
}

// Calls `run` with the launch's `SweepParams`, whose type names the kernel.
template <typename Work, typename Piece, typename Arguments, typename Run>
auto WithSweepParams(const SweepLaunch<Piece, Arguments>& launch, const Run& run) {
  if (launch.sweep.pieces <= kFewPieces) return run(MakeSweepParams<Work, kFewPieces>(launch));
  return run(MakeSweepParams<Work, kManyPieces>(launch));
}

// All that one thread does. The kernel calls it, and the tests run it on the host.
template <typename P>
SPLITV_HOST_DEVICE void SweepThread(const P& params, std::uint32_t thread) {
  const Sweep& sweep = params.sweep;
  if (thread >= sweep.Threads()) return;
  const std::uint32_t column = params.pieces[0].output + (thread % sweep.units * P::Work::kUnit);
  const std::uint32_t index =
      FindLast(sweep.pieces, [&](std::uint32_t i) { return params.pieces[i].output <= column; });
  const auto piece = params.pieces[index];
  P::Work::Fill(params.arguments, piece,
                {column - piece.output,
                 {thread / sweep.units, sweep.row_step, sweep.rows},
                 params.arguments.problem.output + column,
                 sweep.pitch});
}

}  // namespace splitv::cuda
