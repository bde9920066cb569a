#include "device_gather.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

namespace splitv::cuda {
namespace {

using gather::Bags;
using gather::IdType;
using gather::Kind;
using gather::TableType;

// The bits of a table's element, and what they stand for before any scale. Sums of them are exact.
std::pair<std::uint32_t, double> ElementAt(TableType type, std::uint64_t index) {
  const auto byte = static_cast<std::uint32_t>(Mix(index) % 256);
  if (type == TableType::kUint8) return {byte, byte};
  if (type == TableType::kInt8) return {byte, byte - (byte < 128 ? 0.0 : 256.0)};
  // The byte is the sign, and the first 7 bits of the fraction of a number from 1 to 2.
  const std::uint32_t sign = byte / 128;
  const std::uint32_t fraction = byte % 128;
  return {type == TableType::kFloat ? (sign << 31U) | 0x3F800000U | (fraction << 16U)
                                    : (sign << 15U) | 0x3C00U | (fraction << 3U),
          (sign == 0 ? 1 : -1) * (1 + (fraction / 128.0))};
}

std::size_t BytesOf(IdType type) { return type == IdType::kInt64 ? 8 : 4; }

template <typename T>
void UploadAs(std::byte* to, const std::vector<double>& values, cudaStream_t stream) {
  const std::vector<T> converted(values.begin(), values.end());
  Upload(to, converted.data(), converted.size() * sizeof(T), stream);
}

void UploadIds(std::byte* to, IdType type, const std::vector<double>& values, cudaStream_t stream) {
  if (type == IdType::kInt32) UploadAs<std::int32_t>(to, values, stream);
  if (type == IdType::kInt64) UploadAs<std::int64_t>(to, values, stream);
  if (type == IdType::kFloat) UploadAs<float>(to, values, stream);
}

std::size_t Place(const gather::Matrix& matrix, std::size_t row, std::size_t column) {
  return (row * matrix.row_stride) + (column * matrix.column_stride);
}

gather::Layout LayoutOf(const GatherCase& shape) {
  gather::Attributes attributes{};
  attributes.axis = shape.axis;
  attributes.bags = static_cast<std::int64_t>(shape.bags);
  attributes.widths = shape.widths;
  const bool quantized = ElementBytes(shape.table_type) == 1;
  const auto count = static_cast<std::int64_t>(shape.widths.size());
  std::int64_t column = 0;
  std::int64_t start = 0;
  for (std::int64_t i = 0; i < count; ++i) {
    const bool dense = shape.last_is_dense && i == count - 1;
    attributes.kinds.push_back(dense ? 0 : 1 + (i % 3));
    attributes.lengths.push_back(dense || shape.bags != Bags::kFixed ? 1 : shape.length);
    attributes.columns.push_back(column);
    attributes.offset_columns.push_back(shape.bags == Bags::kFixed ? 0 : i % 2);
    attributes.starts.push_back(start);
    attributes.rows.push_back(shape.table_rows + (i == 0 ? shape.unused_rows : 0));
    attributes.zero_points.push_back(quantized ? i % 100 : 0);
    attributes.scales.push_back(quantized ? 0.125F * static_cast<float>(1 + (i % 2)) : 1);
    column += attributes.lengths.back();
    start += attributes.rows.back() * shape.widths[i];
  }
  return gather::MakeLayout(attributes);
}

}  // namespace

DeviceGather::DeviceGather(const GatherCase& shape, cudaStream_t stream)
    : shape_(shape),
      stream_(stream),
      layout_(LayoutOf(shape)),
      output_(shape.rows, layout_.width, shape.output_shift, stream) {
  const auto matrix = [&](std::size_t rows, std::size_t columns) {
    Shape dimensions(2, static_cast<std::int64_t>(rows));
    dimensions[layout_.axis] = static_cast<std::int64_t>(columns);
    return dimensions;
  };
  const bool fixed = shape.bags == Bags::kFixed;
  const std::size_t count = shape.rows * (fixed ? 1 : shape.length);
  ids_.resize(count * layout_.id_columns);
  device_ids_ = {ids_.size() * BytesOf(shape.id_type), 0};
  problem_.ids =
      ViewIds(layout_, device_ids_.data(), shape.id_type, matrix(count, layout_.id_columns));
  if (!fixed) {
    const IdType type = shape.id_type == IdType::kInt32 ? IdType::kInt32 : IdType::kInt64;
    const std::size_t rows = shape.rows + (shape.bags == Bags::kOffsetsAndEnd ? 1 : 0);
    offsets_.resize(rows * layout_.offset_columns);
    device_offsets_ = {offsets_.size() * BytesOf(type), 0};
    problem_.offsets =
        ViewOffsets(layout_, device_offsets_.data(), type, matrix(rows, layout_.offset_columns));
  }
  problem_.rows = shape.rows;
  problem_.output = output_.data();
  UploadTable();
  Refill();
}

void DeviceGather::UploadTable() {
  const std::size_t size = ElementBytes(shape_.table_type);
  const std::size_t unused = shape_.unused_rows * shape_.widths[0];
  table_ = {layout_.table_size * size, 0};
  std::vector<std::byte> bytes((layout_.table_size - unused) * size);
  for (std::size_t i = unused; i < layout_.table_size; ++i) {
    const std::uint32_t bits = ElementAt(shape_.table_type, i).first;
    std::memcpy(&bytes[(i - unused) * size], &bits, size);
  }
  Upload(table_.data() + (unused * size), bytes.data(), bytes.size(), stream_);
  problem_.table = table_.data();
  problem_.table_type = shape_.table_type;
}

void DeviceGather::Refill() {
  const auto draw = [&](std::int64_t count) { return Mix(draws_++) % count; };
  const auto rows = static_cast<double>(shape_.table_rows);
  const double nowhere = shape_.id_type == IdType::kFloat ? NAN : INT32_MIN;
  const double faults[] = {rows, -rows - 1, INT32_MAX - 127, nowhere};
  for (double& id : ids_) {
    // Only ids that count from the end stay clear of unused rows.
    id = static_cast<double>(draw(shape_.table_rows * (shape_.unused_rows == 0 ? 2 : 1))) - rows;
    if (shape_.faulty && draw(8) == 0) id = faults[draw(4)];
  }
  UploadIds(device_ids_.data(), shape_.id_type, ids_, stream_);

  const gather::Matrix& offsets = problem_.offsets;
  const auto count = static_cast<std::int64_t>(problem_.ids.rows);
  for (std::size_t row = 0; row < offsets.rows; ++row) {
    for (std::size_t column = 0; column < layout_.offset_columns; ++column) {
      const auto usual = (static_cast<std::int64_t>(row) * shape_.length) + draw(shape_.length + 1);
      const std::int64_t offset =
          shape_.faulty && draw(8) == 0 ? draw(3 * count) - count : std::min(usual, count);
      offsets_[Place(offsets, row, column)] = static_cast<double>(offset);
    }
  }
  if (!offsets_.empty()) UploadIds(device_offsets_.data(), offsets.type, offsets_, stream_);
  output_.Clear();
}

std::vector<double> DeviceGather::Bag(const gather::Field& field, std::size_t row) const {
  std::vector<double> bag;
  if (shape_.bags == Bags::kFixed) {
    for (std::size_t i = 0; i < (field.kind == Kind::kDense ? field.width : field.length); ++i) {
      bag.push_back(ids_[Place(problem_.ids, row, field.column + i)]);
    }
    return bag;
  }
  const auto count = static_cast<double>(problem_.ids.rows);
  const auto bound = [&](std::size_t i) {
    const bool given = i < problem_.offsets.rows;
    const double offset = given ? offsets_[Place(problem_.offsets, i, field.offset_column)] : count;
    return static_cast<std::size_t>(std::clamp(offset, 0.0, count));
  };
  for (std::size_t i = bound(row); i < bound(row + 1); ++i) {
    bag.push_back(ids_[Place(problem_.ids, i, field.column)]);
  }
  return bag;
}

double DeviceGather::Pool(const gather::Field& field, const std::vector<double>& bag,
                          std::size_t column) const {
  if (field.kind == Kind::kDense) return bag[column];
  if (bag.empty()) return 0;
  const auto rows = static_cast<double>(field.rows);
  double sum = 0;
  double most = -HUGE_VAL;
  for (const double id : bag) {
    double value = 0;
    if (id >= -rows && id < rows) {
      const auto row = static_cast<std::uint64_t>(id < 0 ? id + rows : id);
      const std::uint64_t index = field.start + (row * field.width) + column;
      value = (ElementAt(shape_.table_type, index).second - field.zero_point) * field.scale;
    }
    sum += value;
    most = std::max(most, value);
  }
  if (field.kind == Kind::kMax) return most;
  return field.kind == Kind::kMean ? sum / static_cast<double>(bag.size()) : sum;
}

void DeviceGather::Verify(std::size_t step) const {
  const auto expected = [&](std::size_t row) {
    std::vector<double> values;
    for (const gather::Field& field : layout_.fields) {
      const std::vector<double> bag = Bag(field, row);
      for (std::size_t i = 0; i < field.width; ++i) values.push_back(Pool(field, bag, i));
    }
    return values;
  };
  output_.Verify(expected, step);
}

}  // namespace splitv::cuda
