#include "device_split.h"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <numeric>
#include <random>
#include <stdexcept>
#include <string>

namespace splitv::cuda {
namespace {

// The input repeats a random pattern, so gigabytes need no copy on the host. The period is prime:
// an index that wraps at a power of two still lands on other bytes.
constexpr std::size_t kPeriod = 1'000'003;

// At least kPeriod bytes of the endless pattern, from `position` on.
const std::uint8_t* PatternAt(std::size_t position) {
  static const std::vector<std::uint8_t> twice = [] {
    std::vector<std::uint8_t> bytes(2 * kPeriod);
    std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): tests repeat.
    for (std::size_t i = 0; i < kPeriod; ++i) {
      bytes[i] = bytes[kPeriod + i] = static_cast<std::uint8_t>(random());
    }
    return bytes;
  }();
  return twice.data() + (position % kPeriod);
}

std::size_t RowBytes(const Case& shape) {
  return std::accumulate(shape.widths.begin(), shape.widths.end(), std::size_t{0});
}

}  // namespace

DeviceSplit::DeviceSplit(const Case& shape, cudaStream_t stream)
    : stream_(stream),
      output_shift_(shape.output_shift),
      input_(shape.rows * RowBytes(shape), shape.input_shift),
      split_{input_.data(), shape.rows, RowBytes(shape), {}} {
  std::size_t offset = 0;
  for (std::size_t i = 0; i < shape.widths.size(); ++i) {
    const std::size_t width = shape.widths[i];
    if (i % 2 == 0 || !shape.odd_pieces_unwanted) {
      outputs_.emplace_back((shape.rows * width) + kGuardBytes, output_shift_);
      split_.pieces.push_back({outputs_.back().data(), offset, width});
    }
    offset += width;
  }
  Refill();
}

void DeviceSplit::Refill() {
  phase_ += 1009;
  const std::size_t bytes = split_.rows * split_.row_bytes;
  for (std::size_t at = 0; at < bytes; at += kPeriod) {
    Upload(input_.data() + at, PatternAt(phase_), std::min(kPeriod, bytes - at), stream_);
  }
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    const std::size_t size = output_shift_ + (split_.rows * split_.pieces[i].width) + kGuardBytes;
    Wipe(outputs_[i].allocation(), size, stream_);
  }
}

void DeviceSplit::Verify() const {
  for (const Piece& piece : split_.pieces) {
    VerifyPiece(piece);
    VerifyUntouched(piece.data - output_shift_, output_shift_, stream_);
    VerifyUntouched(piece.data + (split_.rows * piece.width), kGuardBytes, stream_);
  }
}

void DeviceSplit::VerifyPiece(const Piece& piece) const {
  const std::size_t bytes = split_.rows * piece.width;
  std::vector<std::uint8_t> got(std::min(kPeriod, bytes));
  for (std::size_t first = 0; first < bytes; first += kPeriod) {
    const std::size_t count = std::min(kPeriod, bytes - first);
    Download(got.data(), piece.data + first, count, stream_);
    for (std::size_t at = 0; at < count;) {
      const std::size_t row = (first + at) / piece.width;
      const std::size_t column = piece.offset + ((first + at) % piece.width);
      const std::size_t run = std::min(piece.offset + piece.width - column, count - at);
      if (std::memcmp(&got[at], PatternAt(phase_ + (row * split_.row_bytes) + column), run) != 0) {
        throw std::runtime_error("wrong bytes in row " + std::to_string(row) +
                                 " of the piece at column " + std::to_string(piece.offset));
      }
      at += run;
    }
  }
}

}  // namespace splitv::cuda
