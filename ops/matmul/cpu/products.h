// Register-blocked products. They are static, since each instruction set compiles its own.
#pragma once

#include "matmul/cpu/panel.h"
#include "simd/compiler.h"

namespace splitv::matmul {

// Multiplies kRows rows from `row` on by every panel.
template <class V, std::size_t kVectors, std::size_t kRows>
static void MultiplyRows(const Work& work, std::size_t row) {
  using Vector = typename V::Vector;
  constexpr std::size_t kWidth = kVectors * V::kLanes;
  const std::size_t input_stride = work.input_stride;
  const std::size_t output_stride = work.output_stride;
  const float* const input = work.input + (row * input_stride);
  float* const output = work.output + (row * output_stride);
  const float* weights = work.packed;

  for (const Panel *panel = work.panels, *end = panel + work.count; panel != end; ++panel) {
    Vector sums[kRows][kVectors];
    SPLITV_UNROLL
    for (std::size_t v = 0; v < kVectors; ++v) {
      const Vector bias = V::Load(weights + (v * V::kLanes));
      SPLITV_UNROLL
      for (std::size_t r = 0; r < kRows; ++r) sums[r][v] = bias;
    }
    weights += kWidth;

    const float* from = input + panel->start;
    const float* const last = from + panel->depth;
    do {
      Vector line[kVectors];
      SPLITV_UNROLL
      for (std::size_t v = 0; v < kVectors; ++v) line[v] = V::Load(weights + (v * V::kLanes));
      SPLITV_UNROLL
      for (std::size_t r = 0; r < kRows; ++r) {
        const Vector value = V::Repeat(from[r * input_stride]);
        SPLITV_UNROLL
        for (std::size_t v = 0; v < kVectors; ++v)
          sums[r][v] = V::MulAdd(value, line[v], sums[r][v]);
      }
      weights += kWidth;
    } while (++from != last);

    const Vector floor = V::Repeat(work.floor);
    const std::size_t rest = panel->width - (kWidth - V::kLanes);
    float* const to = output + panel->output;
    SPLITV_UNROLL
    for (std::size_t r = 0; r < kRows; ++r) {
      float* const target = to + (r * output_stride);
      SPLITV_UNROLL
      for (std::size_t v = 0; v + 1 < kVectors; ++v) {
        V::Store(target + (v * V::kLanes), V::Max(floor, sums[r][v]));
      }
      V::StoreFirst(target + kWidth - V::kLanes, V::Max(floor, sums[r][kVectors - 1]), rest);
    }
  }
}

template <class V, std::size_t kVectors, std::size_t kRows>
static void MultiplyPanels(const Work& work) {
  std::size_t row = 0;
  for (; row + kRows <= work.rows; row += kRows) MultiplyRows<V, kVectors, kRows>(work, row);
  // Repeating a few rows costs less than taking the rest one by one.
  if (row != 0 && work.rows - row > 2) {
    MultiplyRows<V, kVectors, kRows>(work, work.rows - kRows);
    return;
  }
  for (; row + 2 <= work.rows; row += 2) MultiplyRows<V, kVectors, 2>(work, row);
  if (row < work.rows) MultiplyRows<V, kVectors, 1>(work, row);
}

// Multiplies kRows rows from `row` on by every panel, each of one column.
template <class V, std::size_t kRows>
static void DotRows(const Work& work, std::size_t row) {
  const std::size_t stride = work.input_stride;
  const float* weights = work.packed;
  for (const Panel *panel = work.panels, *end = panel + work.count; panel != end; ++panel) {
    const float bias = *weights++;
    const float* const from = work.input + (row * stride) + panel->start;
    const std::size_t depth = panel->depth;
    const std::size_t whole = depth - (depth % V::kLanes);
    typename V::Vector sums[kRows];
    SPLITV_UNROLL
    for (std::size_t r = 0; r < kRows; ++r) sums[r] = V::Repeat(0);
    for (std::size_t k = 0; k < whole; k += V::kLanes) {
      const auto line = V::Load(weights + k);
      SPLITV_UNROLL
      for (std::size_t r = 0; r < kRows; ++r) {
        sums[r] = V::MulAdd(V::Load(from + (r * stride) + k), line, sums[r]);
      }
    }
    float totals[kRows];
    SPLITV_UNROLL
    for (std::size_t r = 0; r < kRows; ++r) totals[r] = bias + V::Sum(sums[r]);
    for (std::size_t k = whole; k < depth; ++k) {
      SPLITV_UNROLL
      for (std::size_t r = 0; r < kRows; ++r) totals[r] += from[(r * stride) + k] * weights[k];
    }
    float* const to = work.output + (row * work.output_stride) + panel->output;
    SPLITV_UNROLL
    for (std::size_t r = 0; r < kRows; ++r) {
      to[r * work.output_stride] = std::max(totals[r], work.floor);  // in this order, NaN stays
    }
    weights += depth;
  }
}

template <class V>
static void DotPanels(const Work& work) {
  constexpr std::size_t kRows = 4;
  std::size_t row = 0;
  for (; row + kRows <= work.rows; row += kRows) DotRows<V, kRows>(work, row);
  for (; row < work.rows; ++row) DotRows<V, 1>(work, row);
}

// The kernel for kVectors vectors takes the first of the row counts, and wider ones the others.
template <class V, std::size_t kVectors, std::size_t kRows, std::size_t... kWider>
static Kernel Choose([[maybe_unused]] std::size_t width) {
  if constexpr (sizeof...(kWider) != 0) {
    if (width > kVectors * V::kLanes) return Choose<V, kVectors + 1, kWider...>(width);
  }
  return {MultiplyPanels<V, kVectors, kRows>, kVectors * V::kLanes};
}

}  // namespace splitv::matmul
