// Copies of long runs of bytes.
#pragma once

#include "cpu/kernels/move.h"

namespace splitv::cpu {

SPLITV_INLINE std::size_t BytesToNextLine(const std::byte* address) {
  return (0 - reinterpret_cast<std::uintptr_t>(address)) % kCacheLine;
}

template <class Isa>
void CopyThroughCache(const Runs& runs) {
  // From this width on it pays to spend one more move so that the other stores are aligned.
  constexpr std::size_t kAlignFrom = 512;
  // The C library knows the processor's best way with a long run, but takes a while to start.
  constexpr std::size_t kMemcpyFrom = std::size_t{32} << 10;
  const auto [to, to_stride, from, from_stride, width, rows] = runs;
  if (width < kCacheLine || width >= kMemcpyFrom) {
    CopyWithMemcpy(runs);
    return;
  }
  const std::size_t last = width - kCacheLine;
  for (std::size_t row = 0; row < rows; ++row) {
    std::byte* target = to + (row * to_stride);
    const std::byte* source = from + (row * from_stride);
    MoveBytes<Isa, kCacheLine>(target, source);
    std::size_t i = width < kAlignFrom ? kCacheLine : BytesToNextLine(target + 1) + 1;
    for (; i < last; i += kCacheLine) MoveBytes<Isa, kCacheLine>(target + i, source + i);
    MoveBytes<Isa, kCacheLine>(target + last, source + last);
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
      Isa::Prefetch(ahead + i);
      SPLITV_UNROLL
      for (std::size_t j = 0; j < kCacheLine; j += Isa::kBytes)
        Isa::Stream(target + i + j, Isa::Load(source + i + j));
    }
    if (i != width) std::memcpy(target + i, source + i, width - i);
  }
}

}  // namespace splitv::cpu
