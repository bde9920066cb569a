// What one thread of SplitGather does. The kernels call it, and the tests run it on the host.
#pragma once

#include <cuda_fp16.h>

#include <cmath>
#include <cstdint>

#include "cuda/pack.h"
#include "cuda/sweep.h"
#include "gather/cuda/ids.h"
#include "gather/cuda/plan.h"

namespace splitv::cuda {

// Turns a table's element into the float that it stands for.
struct Decoder {
  std::int32_t sign_bit;  // With it flipped, an int8 is a uint8 that is 128 too large.
  std::int32_t zero_point;
  float scale;

  SPLITV_HOST_DEVICE float operator()(float element) const { return element; }
  SPLITV_HOST_DEVICE float operator()(std::uint16_t bits) const {
    return __half2float(__half_raw{bits});
  }
  SPLITV_HOST_DEVICE float operator()(std::uint8_t element) const {
    return static_cast<float>((element ^ sign_bit) - (zero_point + sign_bit)) * scale;
  }
};

template <typename Element, std::uint32_t kUnitFloats>
struct LookUpWork {
  static constexpr std::uint32_t kUnit = kUnitFloats;
  static constexpr int kResidentBlocks = 4;  // 64 registers a thread
  using Floats = Pack<float, kUnit>;

  // One thread's columns of one table.
  struct Table {
    const Element* first;
    std::int64_t rows;
    std::uint32_t width;
    Decoder decode;
  };

  // As in onnxruntime's CUDA Gather, an id out of range gives zeros. It loads row 0 meanwhile.
  SPLITV_HOST_DEVICE static Pack<Floats, kAtOnce> Fetch(const Table& table,
                                                        const gather::Matrix& matrix, Line line,
                                                        Steps places) {
    const auto ids = Read<std::int64_t, kAtOnce>(matrix, line, places);
    Pack<Floats, kAtOnce> fetched{};
    SPLITV_UNROLL
    for (std::uint32_t i = 0; i < kAtOnce; ++i) {
      const std::int64_t row = ids.lanes[i] < 0 ? ids.lanes[i] + table.rows : ids.lanes[i];
      const bool inside = row >= 0 && row < table.rows;
      const auto stored = LoadPack<kUnit>(table.first + ((inside ? row : 0) * table.width));
      SPLITV_UNROLL
      for (std::uint32_t lane = 0; lane < kUnit; ++lane) {
        fetched.lanes[i].lanes[lane] = inside ? table.decode(stored.lanes[lane]) : 0;
      }
    }
    return fetched;
  }

  SPLITV_HOST_DEVICE static Floats Pool(const Table& table, gather::Kind kind,
                                        const gather::Matrix& ids, Line line, Steps bag) {
    Floats pooled{};
    if (!bag.Has(0)) return pooled;
    const bool maximum = kind == gather::Kind::kMax;
    const auto count = static_cast<float>(bag.end - bag.first);
    SPLITV_UNROLL
    for (float& lane : pooled.lanes) lane = maximum ? -INFINITY : 0;
    SPLITV_KEEP_LOOP
    for (; bag.Has(0); bag.Skip(kAtOnce)) {
      const auto fetched = Fetch(table, ids, line, bag);
      SPLITV_UNROLL
      for (std::uint32_t i = 0; i < kAtOnce; ++i) {
        if (bag.Has(i)) Add(pooled, fetched.lanes[i], maximum);
      }
    }
    if (kind == gather::Kind::kMean) {
      SPLITV_UNROLL
      for (float& lane : pooled.lanes) lane /= count;
    }
    return pooled;
  }

  SPLITV_HOST_DEVICE static void Add(Floats& pooled, const Floats& row, bool maximum) {
    SPLITV_UNROLL
    for (std::uint32_t i = 0; i < kUnit; ++i) {
      pooled.lanes[i] =
          maximum ? fmaxf(pooled.lanes[i], row.lanes[i]) : pooled.lanes[i] + row.lanes[i];
    }
  }

  SPLITV_HOST_DEVICE static void FillDense(const gather::Matrix& ids, const gather::Field& field,
                                           const Share& share) {
    const std::uint64_t column = std::uint64_t{field.column} + share.column;
    SPLITV_KEEP_LOOP
    for (Steps rows = share.rows; rows.Has(0); rows.Skip(1)) {
      StorePack(share.In(rows.first),
                Read<float, kUnit>(ids, RowOf(ids, rows.first), {column, 1, column + kUnit}));
    }
  }

  SPLITV_HOST_DEVICE static void FillPlain(const Table& table, const gather::Matrix& ids,
                                           const gather::Field& field, const Share& share) {
    SPLITV_KEEP_LOOP
    for (Steps rows = share.rows; rows.Has(0); rows.Skip(kAtOnce)) {
      const auto fetched = Fetch(table, ids, ColumnOf(ids, field.column), rows);
      SPLITV_UNROLL
      for (std::uint32_t i = 0; i < kAtOnce; ++i) {
        if (rows.Has(i)) StorePack(share.In(rows.At(i)), fetched.lanes[i]);
      }
    }
  }

  SPLITV_HOST_DEVICE static void FillBags(const Table& table, const LookUpArguments& arguments,
                                          const gather::Field& field, const Share& share) {
    const gather::Matrix& ids = arguments.problem.ids;
    const bool fixed = arguments.bags == gather::Bags::kFixed;
    SPLITV_KEEP_LOOP
    for (Steps rows = share.rows; rows.Has(0); rows.Skip(1)) {
      const Line line = fixed ? RowOf(ids, rows.first) : ColumnOf(ids, field.column);
      const Steps bag =
          fixed ? Steps{field.column, 1, std::uint64_t{field.column} + field.length}
                : BagAt(arguments.problem.offsets, field.offset_column, rows.first, ids.rows);
      StorePack(share.In(rows.first), Pool(table, field.kind, ids, line, bag));
    }
  }

  SPLITV_HOST_DEVICE static void Fill(const LookUpArguments& arguments, const gather::Field& field,
                                      const Share& share) {
    const gather::Problem& problem = arguments.problem;
    if (field.kind == gather::Kind::kDense) {
      FillDense(problem.ids, field, share);
      return;
    }
    const std::int32_t sign_bit = problem.table_type == gather::TableType::kInt8 ? 0x80 : 0;
    const Table table{static_cast<const Element*>(problem.table) + field.start + share.column,
                      field.rows,
                      field.width,
                      {sign_bit, field.zero_point, field.scale}};
    if (arguments.bags == gather::Bags::kFixed && field.length == 1) {
      FillPlain(table, problem.ids, field, share);
    } else {
      FillBags(table, arguments, field, share);
    }
  }
};

template <typename Element, typename Run>
auto WithElement(const LookUpLaunch& launch, const Run& run) {
  if (launch.unit == 1) return WithSweepParams<LookUpWork<Element, 1>>(launch, run);
  return WithSweepParams<LookUpWork<Element, kVectorFloats>>(launch, run);
}

template <typename Run>
auto WithParams(const LookUpLaunch& launch, const Run& run) {
  switch (launch.arguments.problem.table_type) {
    case gather::TableType::kFloat:
      return WithElement<float>(launch, run);
    case gather::TableType::kFloat16:
      return WithElement<std::uint16_t>(launch, run);
    default:
      return WithElement<std::uint8_t>(launch, run);
  }
}

}  // namespace splitv::cuda
