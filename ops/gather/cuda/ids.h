// How a thread reads ids and offsets. Their type is a branch that the whole grid takes alike.
#pragma once

#include <cstdint>
#include <type_traits>

#include "cuda/access.h"
#include "cuda/pack.h"
#include "cuda/sweep.h"
#include "gather/layout.h"

namespace splitv::cuda {

// A row or a column of a matrix, in elements.
struct Line {
  std::uint64_t origin;
  std::uint64_t stride;
};

SPLITV_HOST_DEVICE Line ColumnOf(const gather::Matrix& matrix, std::uint32_t column) {
  return {column * matrix.column_stride, matrix.row_stride};
}

SPLITV_HOST_DEVICE Line RowOf(const gather::Matrix& matrix, std::uint64_t row) {
  return {row * matrix.row_stride, matrix.column_stride};
}

template <typename To, typename From>
SPLITV_HOST_DEVICE To Convert(From value) {
  if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    // A NaN, and a float that no integer holds, are outside every table.
    constexpr float kLimit = 0x1p62F;
    return value > -kLimit && value < kLimit ? static_cast<To>(value) : INT64_MAX;
  } else {
    return static_cast<To>(value);
  }
}

template <typename To, std::uint32_t kCount, typename From>
SPLITV_HOST_DEVICE Pack<To, kCount> ReadTyped(const void* data, Line line, Steps places) {
  const From* origin = static_cast<const From*>(data) + line.origin;
  Pack<To, kCount> values{};
  SPLITV_UNROLL
  for (std::uint32_t i = 0; i < kCount; ++i) {
    values.lanes[i] = Convert<To>(LoadGlobal(origin + (places.At(i) * line.stride)));
  }
  return values;
}

// The elements of `line` at the next kCount places, of which there must be one at least.
template <typename To, std::uint32_t kCount>
SPLITV_HOST_DEVICE Pack<To, kCount> Read(const gather::Matrix& matrix, Line line, Steps places) {
  if (matrix.type == gather::IdType::kInt64) {
    return ReadTyped<To, kCount, std::int64_t>(matrix.data, line, places);
  }
  if (matrix.type == gather::IdType::kInt32) {
    return ReadTyped<To, kCount, std::int32_t>(matrix.data, line, places);
  }
  return ReadTyped<To, kCount, float>(matrix.data, line, places);
}

SPLITV_HOST_DEVICE std::uint64_t Clamp(std::int64_t offset, std::uint64_t count) {
  if (offset < 0) return 0;
  return static_cast<std::uint64_t>(offset) < count ? offset : count;
}

// The places of a bag among `count` ids. Whatever the offsets hold, none lies outside.
SPLITV_HOST_DEVICE Steps BagAt(const gather::Matrix& offsets, std::uint32_t column,
                               std::uint64_t row, std::uint64_t count) {
  const Steps places{row, 1, offsets.rows};
  const auto bounds = Read<std::int64_t, 2>(offsets, ColumnOf(offsets, column), places);
  return {Clamp(bounds.lanes[0], count), 1, places.Has(1) ? Clamp(bounds.lanes[1], count) : count};
}

}  // namespace splitv::cuda
