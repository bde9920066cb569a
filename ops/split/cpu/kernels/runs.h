// Copies of long runs of bytes.
#pragma once

#include "split/cpu/kernels/move.h"

namespace splitv::cpu {

SPLITV_INLINE std::size_t BytesToNextLine(const std::byte* address) {
  return (0 - reinterpret_cast<std::uintptr_t>(address)) % kCacheLine;
}

// For at least a cache line.
template <class Isa>
SPLITV_INLINE void CopyRun(std::byte* to, const std::byte* from, std::size_t width) {
  // From this width on it pays to spend one more move so that the other stores are aligned.
  constexpr std::size_t kAlignFrom = 512;
  std::size_t i = width < kAlignFrom ? 0 : BytesToNextLine(to);
  if (i != 0) MoveBytes<Isa, kCacheLine>(to, from);
  // Prefetchers learn strides by instruction, so whole lines all go through this one move.
  const std::size_t last = width - kCacheLine;
  for (; i <= last; i += kCacheLine) MoveBytes<Isa, kCacheLine>(to + i, from + i);
  if (i != width) MoveBytes<Isa, kCacheLine>(to + last, from + last);
}

template <class Isa>
void CopyThroughCache(const Runs& runs) {
  const auto [to, to_stride, from, from_stride, width, rows] = runs;
  // On AMD, glibc takes `rep movsb` for a task's share of a piece, but not for a whole large piece.
  if (width < kCacheLine || (width >= kMemcpyRun && !simd::ThisProcessor().slow_string_moves)) {
    CopyWithMemcpy(runs);
    return;
  }
  for (std::size_t row = 0; row < rows; ++row) {
    CopyRun<Isa>(to + (row * to_stride), from + (row * from_stride), width);
  }
}

template <class Isa>
void DealRows(const Split& split, std::size_t first_row, std::size_t end_row) {
  const Piece* const first = split.pieces.data();
  const Piece* const end = first + split.pieces.size();
  const std::size_t stride = split.row_bytes;
  const std::byte* from = split.input + (first_row * stride);
  for (std::size_t row = first_row; row < end_row; ++row, from += stride) {
    for (const Piece* piece = first; piece != end; ++piece) {
      CopyRun<Isa>(piece->data + (row * piece->width), from + piece->offset, piece->width);
    }
  }
}

// Only whole lines are streamed: a part of one would cost a write to memory of its own.
template <class Isa>
void CopyPastCache(const Runs& runs, std::uintptr_t ahead) {
  const auto [to, to_stride, from, from_stride, width, rows] = runs;
  for (std::size_t row = 0; row < rows; ++row, ahead += width) {
    std::byte* target = to + (row * to_stride);
    const std::byte* source = from + (row * from_stride);
    std::size_t i = std::min(width, BytesToNextLine(target));
    if (i != 0) std::memcpy(target, source, i);
    for (; i + kCacheLine <= width; i += kCacheLine) {
      simd::Prefetch(ahead + i);
      SPLITV_UNROLL
      for (std::size_t j = 0; j < kCacheLine; j += Isa::kBytes) {
        Isa::Stream(target + i + j, Isa::Load(source + i + j));
      }
    }
    if (i != width) std::memcpy(target + i, source + i, width - i);
  }
}

}  // namespace splitv::cpu
