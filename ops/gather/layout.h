// The arguments of SplitGather, checked. docs/operator.md says what they mean.
// Each function throws std::invalid_argument.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "attributes.h"
#include "shape.h"

namespace splitv::gather {

// As the node holds them.
struct Attributes {
  std::int64_t axis;
  std::int64_t bags;
  Ints kinds, columns, lengths, offset_columns, starts, rows, widths, zero_points;
  std::vector<float> scales;
};

// The numbers of these two are stored in models.
enum class Kind : std::uint8_t { kDense = 0, kSum = 1, kMean = 2, kMax = 3 };
enum class Bags : std::uint8_t { kFixed = 0, kOffsets = 1, kOffsetsAndEnd = 2 };

struct Field {
  std::int64_t start;  // its table's first element, in the joined table
  std::int64_t rows;   // of its table
  std::uint32_t width;
  std::uint32_t column;         // the first that it reads of the ids
  std::uint32_t length;         // of a fixed bag; 1 for a plain lookup
  std::uint32_t offset_column;  // for bags with offsets
  std::uint32_t output;         // the first column that it writes
  std::int32_t zero_point;
  float scale;
  Kind kind;
};

struct Layout {
  std::vector<Field> fields;  // in the output's order
  std::size_t axis;           // of the ids and the offsets, along which their columns lie
  Bags bags;
  std::size_t width;  // of the output
  // The least that the inputs must hold.
  std::size_t id_columns;
  std::size_t offset_columns;
  std::size_t table_size;
};

Layout MakeLayout(const Attributes& attributes);

enum class IdType : std::uint8_t { kInt32, kInt64, kFloat };
enum class TableType : std::uint8_t { kFloat, kFloat16, kUint8, kInt8 };

constexpr std::size_t ElementBytes(TableType type) {
  if (type == TableType::kFloat) return 4;
  return type == TableType::kFloat16 ? 2 : 1;
}

// The ids or the offsets, whatever the axis. Strides count elements.
struct Matrix {
  const void* data;
  IdType type;
  std::size_t rows;
  std::size_t row_stride;
  std::size_t column_stride;
};

// The work of one call: at least one row. Every column and table of the Layout is within bounds,
// but no id or offset has been looked at.
struct Problem {
  Matrix ids;
  Matrix offsets;  // all zero for fixed bags
  const void* table;
  TableType table_type;
  std::size_t rows;  // of the output
  float* output;
};

void CheckTable(const Layout& layout, TableType type, const Shape& shape);
Matrix ViewIds(const Layout& layout, const void* data, IdType type, const Shape& shape);
Matrix ViewOffsets(const Layout& layout, const void* data, IdType type, const Shape& shape);
std::size_t OutputRows(const Layout& layout, const Matrix& ids, const Matrix& offsets);

}  // namespace splitv::gather
