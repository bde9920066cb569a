#include "gather/layout.h"

#include <algorithm>
#include <stdexcept>
#include <string>

namespace splitv::gather {
namespace {

// Far beyond any memory, and far from overflow when counted in bytes.
constexpr std::int64_t kMostElements = std::int64_t{1} << 56;

[[noreturn]] void Refuse(std::size_t field, const std::string& cause) {
  throw std::invalid_argument("field " + std::to_string(field) + " " + cause);
}

void CheckAttributes(const Attributes& attributes) {
  const std::size_t count = attributes.widths.size();
  CheckRange("axis", attributes.axis, 0, 1);
  CheckRange("bags", attributes.bags, 0, static_cast<std::int64_t>(Bags::kOffsetsAndEnd));
  TotalWidth(attributes.widths);
  CheckList("kinds", attributes.kinds, count, 0, static_cast<std::int64_t>(Kind::kMax));
  CheckList("columns", attributes.columns, count, 0, kMostColumns);
  CheckList("lengths", attributes.lengths, count, 1, kMostColumns);
  CheckList("offset_columns", attributes.offset_columns, count, 0, kMostColumns);
  CheckList("starts", attributes.starts, count, 0, kMostElements);
  CheckList("rows", attributes.rows, count, 0, kMostElements);
  CheckList("zero_points", attributes.zero_points, count, -128, 255);
  CheckLength("scales", attributes.scales.size(), count);
}

Field FieldAt(const Attributes& attributes, std::size_t i, std::size_t output) {
  const auto narrow = [&](const Ints& values) { return static_cast<std::uint32_t>(values[i]); };
  return {attributes.starts[i],
          attributes.rows[i],
          narrow(attributes.widths),
          narrow(attributes.columns),
          narrow(attributes.lengths),
          narrow(attributes.offset_columns),
          static_cast<std::uint32_t>(output),
          static_cast<std::int32_t>(attributes.zero_points[i]),
          attributes.scales[i],
          static_cast<Kind>(attributes.kinds[i])};
}

void CheckField(const Field& field, std::size_t i, Bags bags) {
  const bool dense = field.kind == Kind::kDense;
  if (dense && bags != Bags::kFixed) Refuse(i, "is dense, which a node with offsets cannot hold");
  if (field.length != 1 && (dense || bags != Bags::kFixed)) {
    Refuse(i, "is no bag of a fixed length, so its length must be 1");
  }
  if (dense) return;
  if (field.rows == 0) Refuse(i, "has a table of no rows");
  if (field.rows > kMostElements / field.width) Refuse(i, "has a table too large to exist");
}

void CheckScale(const Field& field, std::size_t i, TableType type) {
  if (type == TableType::kFloat || type == TableType::kFloat16) {
    if (field.scale != 1 || field.zero_point != 0) {
      Refuse(i, "has a scale or a zero point, but the table is not of 8 bits");
    }
  } else if (type == TableType::kUint8 ? field.zero_point < 0 : field.zero_point > 127) {
    Refuse(i, "has the zero point " + std::to_string(field.zero_point) +
                  ", which the table's type cannot hold");
  }
}

Matrix View(const char* name, std::size_t axis, std::size_t needed, const void* data, IdType type,
            const Shape& shape) {
  if (shape.size() != 2) {
    throw std::invalid_argument(std::string(name) + " must have rank 2, got rank " +
                                std::to_string(shape.size()));
  }
  const auto columns = static_cast<std::size_t>(shape[axis]);
  const auto rows = static_cast<std::size_t>(shape[1 - axis]);
  if (columns < needed) {
    throw std::invalid_argument("the fields read " + std::to_string(needed) + " columns of " +
                                name + ", but its axis " + std::to_string(axis) + " has " +
                                std::to_string(columns));
  }
  return axis == 1 ? Matrix{data, type, rows, columns, 1} : Matrix{data, type, rows, 1, rows};
}

}  // namespace

Layout MakeLayout(const Attributes& attributes) {
  CheckAttributes(attributes);
  Layout layout{};
  layout.axis = static_cast<std::size_t>(attributes.axis);
  layout.bags = static_cast<Bags>(attributes.bags);
  for (std::size_t i = 0; i < attributes.widths.size(); ++i) {
    const Field& field = layout.fields.emplace_back(FieldAt(attributes, i, layout.width));
    CheckField(field, i, layout.bags);
    layout.width += field.width;
    const std::size_t read = field.kind == Kind::kDense ? field.width : field.length;
    layout.id_columns = std::max(layout.id_columns, field.column + read);
    if (field.kind == Kind::kDense) continue;
    layout.offset_columns = std::max(layout.offset_columns, std::size_t{field.offset_column} + 1);
    const auto end = static_cast<std::size_t>(field.start + (field.rows * field.width));
    layout.table_size = std::max(layout.table_size, end);
  }
  if (layout.table_size == 0) throw std::invalid_argument("every field is dense");
  return layout;
}

void CheckTable(const Layout& layout, TableType type, const Shape& shape) {
  if (shape.size() != 1) {
    throw std::invalid_argument("table must have rank 1, got rank " + std::to_string(shape.size()));
  }
  if (static_cast<std::size_t>(shape[0]) < layout.table_size) {
    throw std::invalid_argument("the fields read " + std::to_string(layout.table_size) +
                                " elements of table, but it has " + std::to_string(shape[0]));
  }
  for (std::size_t i = 0; i < layout.fields.size(); ++i) {
    if (layout.fields[i].kind != Kind::kDense) CheckScale(layout.fields[i], i, type);
  }
}

Matrix ViewIds(const Layout& layout, const void* data, IdType type, const Shape& shape) {
  return View("ids", layout.axis, layout.id_columns, data, type, shape);
}

Matrix ViewOffsets(const Layout& layout, const void* data, IdType type, const Shape& shape) {
  if (type == IdType::kFloat) throw std::invalid_argument("offsets must be int32 or int64");
  return View("offsets", layout.axis, layout.offset_columns, data, type, shape);
}

std::size_t OutputRows(const Layout& layout, const Matrix& ids, const Matrix& offsets) {
  if (layout.bags == Bags::kFixed) return ids.rows;
  if (layout.bags == Bags::kOffsets) return offsets.rows;
  if (offsets.rows == 0) throw std::invalid_argument("offsets is empty, but must hold the end");
  return offsets.rows - 1;
}

}  // namespace splitv::gather
