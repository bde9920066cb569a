#include "split/cuda/plan.h"

#include <algorithm>
#include <cstddef>
#include <stdexcept>

#include "split/cuda/geometry.h"

namespace splitv::cuda {
namespace {

// Retune these only against a card: a tile that is too short loses most of the bandwidth.
constexpr std::uint64_t kMinTileBytes = std::uint64_t{12} * 1024;
constexpr std::uint64_t kMinTileRows = 8;
constexpr std::uint64_t kMaxStagedRowBytes = 512;
constexpr std::uint64_t kMinStagedRows = 16;

// Half of the range, so that the threads past the end of a tile do not wrap around into it.
constexpr std::uint64_t kMaxNarrowTileUnits = std::uint64_t{1} << 31U;

constexpr std::uint64_t kMaxBlocks = (std::uint64_t{1} << 31U) - 1;

static_assert(kMaxStagedRowBytes <= kLargeTable, "a staged tile must hold whole rows");
static_assert(kMinTileRows * kMaxStagedRowBytes <= kMinTileBytes &&
                  kVectorBytes * kMaxStagedRowBytes <= kMinTileBytes &&
                  StagedOffset(2 * kMinTileBytes) <= 48 * 1024,
              "a staged tile must fit the shared memory that a block gets without asking");

// The pieces, and one without an output for each gap, so that together they make whole rows.
std::vector<Piece> FillGaps(const Split& split) {
  std::vector<Piece> pieces;
  pieces.reserve(split.pieces.size());
  std::size_t end = 0;
  for (const Piece& piece : split.pieces) {
    if (end < piece.offset) pieces.push_back({nullptr, end, piece.offset - end});
    pieces.push_back(piece);
    end = piece.offset + piece.width;
  }
  if (end < split.row_bytes) pieces.push_back({nullptr, end, split.row_bytes - end});
  return pieces;
}

// The outputs' addresses count as well: a device faults on a store that is not aligned to its size.
std::uint32_t ChooseUnit(const void* input, const std::vector<Piece>& pieces) {
  std::uint64_t bits = kVectorBytes | AddressOf(input);
  for (const Piece& piece : pieces) {
    bits |= piece.width | AddressOf(piece.data);
  }
  return static_cast<std::uint32_t>(bits & ~(bits - 1));
}

// With a vector's worth of units in every column, no vector of a tile spans two pieces.
std::uint32_t ChooseTileShift(std::uint64_t rows, std::uint64_t row_bytes,
                              std::uint32_t unit_bytes) {
  std::uint32_t shift = 0;
  for (std::uint64_t tile_rows = 1;; tile_rows *= 2, ++shift) {
    const bool large = tile_rows >= kMinTileRows && tile_rows * row_bytes >= kMinTileBytes;
    if ((large || tile_rows >= rows) && tile_rows * unit_bytes >= kVectorBytes) {
      return shift;
    }
  }
}

// Staging loads whole vectors, so it also needs an aligned input.
Path ChoosePath(const Split& split, std::uint32_t unit_bytes) {
  const bool staged = split.row_bytes <= kMaxStagedRowBytes && unit_bytes < kVectorBytes &&
                      split.rows >= kMinStagedRows && AddressOf(split.input) % kVectorBytes == 0;
  return staged ? Path::kStaged : Path::kGather;
}

void ChooseGrid(Launch& launch) {
  const std::uint64_t row_bytes = launch.offsets.back() * launch.unit_bytes;
  launch.tile_shift = ChooseTileShift(launch.rows, row_bytes, launch.unit_bytes);
  launch.wide_index = launch.pitch > kMaxNarrowTileUnits >> launch.tile_shift;
  const std::uint64_t tile_bytes = row_bytes << launch.tile_shift;
  if (launch.path == Path::kStaged) {
    launch.blocks_per_tile = 1;
    launch.shared_bytes = StagedOffset(static_cast<std::uint32_t>(tile_bytes));
  } else {
    launch.blocks_per_tile = DivideUp(tile_bytes / kVectorBytes, kChunkVectors);
  }
  launch.blocks =
      DivideUp(launch.rows, std::uint64_t{1} << launch.tile_shift) * launch.blocks_per_tile;
  if (launch.blocks > kMaxBlocks) throw std::length_error("the input is too large for a CUDA grid");
}

}  // namespace

std::vector<Launch> Plan(const Split& split) {
  const std::vector<Piece> pieces = FillGaps(split);
  const std::uint32_t unit_bytes = ChooseUnit(split.input, pieces);
  std::vector<Launch> launches;
  for (std::size_t first = 0; first < pieces.size(); first += kLargeTable) {
    const std::size_t count = std::min<std::size_t>(kLargeTable, pieces.size() - first);
    Launch& launch = launches.emplace_back();
    launch.path = ChoosePath(split, unit_bytes);
    launch.unit_bytes = unit_bytes;
    launch.input = split.input + pieces[first].offset;
    launch.rows = split.rows;
    launch.pitch = split.row_bytes / unit_bytes;
    launch.offsets.resize(count + 1);
    launch.outputs.resize(count);
    for (std::size_t i = 0; i < count; ++i) {
      launch.offsets[i + 1] = launch.offsets[i] + (pieces[first + i].width / unit_bytes);
      launch.outputs[i] = pieces[first + i].data;
    }
    ChooseGrid(launch);
  }
  return launches;
}

}  // namespace splitv::cuda
