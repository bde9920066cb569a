// Copying and pooling rows. The functions are static, since each instruction set compiles its own.
//
// A row takes the widest vector that it fills. Its last vector ends with the row and may overlap
// the one before, so nothing is masked, and nothing beside the row is touched.
#pragma once

#include "gather/cpu/ids.h"
#include "gather/cpu/kernels.h"
#include "simd/floats/plain.h"

namespace splitv::gather {

// As a count of vectors: as many as the width takes.
inline constexpr std::size_t kAny = 0;

template <class V, class Element>
static SPLITV_INLINE typename V::Vector Read(const Element* from,
                                             [[maybe_unused]] const Field& field) {
  if constexpr (sizeof(Element) == 1) {
    const auto zero = V::Repeat(static_cast<float>(field.zero_point));
    return V::Mul(V::Sub(V::Load(from), zero), V::Repeat(field.scale));
  } else {
    return V::Load(from);
  }
}

// It takes numbers, since an unchecked id may point anywhere.
template <class Element>
static SPLITV_INLINE void PrefetchElements(const Element* table, std::size_t first,
                                           std::size_t count) {
  constexpr std::size_t kFollowed = 512;  // the processor's own prefetcher takes over from here
  const std::uintptr_t start = reinterpret_cast<std::uintptr_t>(table) + (first * sizeof(Element));
  const std::size_t bytes = std::min(count * sizeof(Element), kFollowed);
  for (std::size_t i = 0; i < bytes; i += simd::kCacheLine) simd::Prefetch(start + i);
  simd::Prefetch(start + bytes - 1);
}

namespace {  // NOLINT(misc-anonymous-namespace-in-header): private, like the functions

// Copies a row of kVectors vectors, of which the last is a `Last`.
template <class V, std::size_t kVectors, class Last = V>
struct RowOf {
  static SPLITV_INLINE std::size_t Width(const Field& field) {
    return kVectors == 1 ? V::kLanes : field.width;
  }
  static constexpr bool kIsShort = kVectors != kAny;

  template <class Element>
  static SPLITV_INLINE void Copy(const Element* from, const Field& field, float* to) {
    const std::size_t last = Width(field) - Last::kLanes;
    const std::size_t end = kIsShort ? (kVectors - 1) * V::kLanes : last;
    for (std::size_t i = 0; i < end; i += V::kLanes) V::Store(to + i, Read<V>(from + i, field));
    Last::Store(to + last, Read<Last>(from + last, field));
  }
};

}  // namespace

// Takes kRows rows at a time, which share the loads of each field.
template <class Row, class Element, class Id, std::size_t kRows>
static SPLITV_INLINE bool CopyBlocks(const Lookups& lookups, simd::Range rows) {
  const Problem problem = lookups.problem;
  const Field* const end = lookups.fields + lookups.count;
  const std::size_t stride = lookups.output_stride;
  const std::size_t ahead = lookups.rows_ahead * problem.ids.row_stride;
  for (std::size_t r = rows.first; r < rows.end; r += kRows) {
    const Id* const ids = static_cast<const Id*>(problem.ids.data) + (r * problem.ids.row_stride);
    float* const output = problem.output + (r * stride);
    const bool prefetch = kRows == 1 && ahead != 0 && r + lookups.rows_ahead < problem.rows;
    for (const Field* next = lookups.fields; next != end; ++next) {
      const Field field = *next;
      const std::size_t width = Row::Width(field);
      const auto* const table = static_cast<const Element*>(problem.table) + field.start;
      const Id* const id = ids + (field.column * problem.ids.column_stride);
      if (prefetch) {
        PrefetchElements(table, static_cast<std::size_t>(ToInteger(id[ahead])) * width, width);
      }
      float* to = output + field.output;
      SPLITV_UNROLL_BY(4)
      for (std::size_t i = 0; i < kRows; ++i, to += stride) {
        // Stores wait for their lines in order, and the processor foresees only a single row's.
        if (kRows > 1)
          simd::Prefetch(reinterpret_cast<std::uintptr_t>(to) + (2 * simd::kCacheLine));
        std::size_t row = 0;
        if (!FindRow(id[i * problem.ids.row_stride], field.rows, row)) return false;
        Row::Copy(table + (row * width), field, to);
      }
    }
  }
  return true;
}

template <class Row, class Element, class Id>
static bool CopyRows(const Lookups& lookups) {
  constexpr std::size_t kRows = Row::kIsShort || sizeof(Element) < 4 ? kBlockRows : 1;
  const auto [first, end] = lookups.rows;
  const std::size_t rest = lookups.rows_ahead != 0 ? first : end - ((end - first) % kRows);
  return CopyBlocks<Row, Element, Id, kRows>(lookups, {first, rest}) &&
         CopyBlocks<Row, Element, Id, 1>(lookups, {rest, end});
}

// Pools kVectors vectors of one bag's rows.
template <class V, std::size_t kVectors, bool kMax, class Element>
static SPLITV_INLINE void PoolBag(const Element* table, const Field& field,
                                  const std::size_t* positions, std::size_t count, bool prefetch,
                                  float* output) {
  typename V::Vector pooled[kVectors];
  SPLITV_UNROLL
  for (std::size_t v = 0; v < kVectors; ++v) {
    pooled[v] = V::Repeat(kMax && count != 0 ? -std::numeric_limits<float>::infinity() : 0);
  }
  for (std::size_t i = 0; i < count; ++i) {
    if (prefetch) PrefetchElements(table, positions[i + kIdsAhead], kVectors * V::kLanes);
    const Element* const row = table + positions[i];
    SPLITV_UNROLL
    for (std::size_t v = 0; v < kVectors; ++v) {
      const auto value = Read<V>(row + (v * V::kLanes), field);
      pooled[v] = kMax ? V::Max(value, pooled[v]) : V::Add(value, pooled[v]);
    }
  }
  if (!kMax && field.kind == Kind::kMean) {
    const auto divisor = V::Repeat(static_cast<float>(std::max<std::size_t>(count, 1)));
    SPLITV_UNROLL
    for (std::size_t v = 0; v < kVectors; ++v) pooled[v] = V::Div(pooled[v], divisor);
  }
  SPLITV_UNROLL
  for (std::size_t v = 0; v < kVectors; ++v) V::Store(output + (v * V::kLanes), pooled[v]);
}

template <class V, std::size_t kVectors, class Element, bool kMax>
static void PoolRows(const Pools& given) {
  constexpr std::size_t kBlock = kVectors * V::kLanes;
  const Pools pools = given;  // which no store can then change
  const Field field = pools.field;
  const auto* const table = static_cast<const Element*>(pools.table);
  const std::size_t last = field.width - kBlock;
  float* output = pools.output;
  std::size_t first = 0;
  if (last == 0 && !pools.prefetch) {
    for (std::size_t b = 0; b < pools.count;
         first = pools.ends[b++], output += pools.output_stride) {
      PoolBag<V, kVectors, kMax>(table, field, pools.positions + first, pools.ends[b] - first,
                                 false, output);
    }
    return;
  }
  for (std::size_t i = 0; pools.prefetch && i < kIdsAhead; ++i) {
    PrefetchElements(table, pools.positions[i], field.width);
  }
  for (std::size_t b = 0; b < pools.count; first = pools.ends[b++], output += pools.output_stride) {
    for (std::size_t next = 0; next < field.width; next += kBlock) {
      const std::size_t column = std::min(next, last);
      PoolBag<V, kVectors, kMax>(table + column, field, pools.positions + first,
                                 pools.ends[b] - first, pools.prefetch, output + column);
    }
  }
}

template <class V, class Element, class Id>
static CopyKernel ChooseCopyOf(std::size_t width) {
  if constexpr (V::kLanes > 1) {
    if (width < V::kLanes) return ChooseCopyOf<typename V::Narrower, Element, Id>(width);
  }
  if constexpr (std::is_same_v<Element, float>) {
    if (width == V::kLanes) return CopyRows<RowOf<V, 1>, Element, Id>;
    using Narrower = typename V::Narrower;
    if (width <= V::kLanes + Narrower::kLanes) return CopyRows<RowOf<V, 2, Narrower>, Element, Id>;
    if (width <= 2 * V::kLanes) return CopyRows<RowOf<V, 2>, Element, Id>;
  }
  return CopyRows<RowOf<V, kAny>, Element, Id>;
}

template <class V, class Element>
static CopyKernel ChooseCopyFrom(IdType ids, std::size_t width) {
  if (ids == IdType::kInt64) return ChooseCopyOf<V, Element, std::int64_t>(width);
  if (ids == IdType::kInt32) return ChooseCopyOf<V, Element, std::int32_t>(width);
  return ChooseCopyOf<V, Element, float>(width);
}

template <class V>
static CopyKernel ChooseCopy(IdType ids, TableType table, std::size_t width) {
  if (table == TableType::kFloat) return ChooseCopyFrom<V, float>(ids, width);
  if (table == TableType::kFloat16) return ChooseCopyFrom<V, simd::Float16>(ids, width);
  if (table == TableType::kUint8) return ChooseCopyFrom<V, std::uint8_t>(ids, width);
  return ChooseCopyFrom<V, std::int8_t>(ids, width);
}

// The largest block that the width fills: kVectors vectors, or half as many, or a narrower one.
template <class V, std::size_t kVectors, class Element>
static PoolKernel ChoosePoolOf(Kind kind, [[maybe_unused]] std::size_t width) {
  if constexpr (kVectors > 1) {
    if (width < kVectors * V::kLanes) return ChoosePoolOf<V, kVectors / 2, Element>(kind, width);
  } else if constexpr (V::kLanes > 1) {
    if (width < V::kLanes) return ChoosePoolOf<typename V::Narrower, 1, Element>(kind, width);
  }
  return kind == Kind::kMax ? PoolRows<V, kVectors, Element, true>
                            : PoolRows<V, kVectors, Element, false>;
}

template <class V, std::size_t kVectors>
static PoolKernel ChoosePool(TableType table, Kind kind, std::size_t width) {
  if (table == TableType::kFloat) return ChoosePoolOf<V, kVectors, float>(kind, width);
  if (table == TableType::kFloat16) return ChoosePoolOf<V, kVectors, simd::Float16>(kind, width);
  if (table == TableType::kUint8) return ChoosePoolOf<V, kVectors, std::uint8_t>(kind, width);
  return ChoosePoolOf<V, kVectors, std::int8_t>(kind, width);
}

}  // namespace splitv::gather
