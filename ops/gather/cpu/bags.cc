#include "gather/cpu/bags.h"

#include <algorithm>

#include "gather/cpu/ids.h"
#include "gather/cpu/kernels.h"

namespace splitv::gather {
namespace {

// Narrows `rows`, from bags to the rows of the ids that they hold.
template <class Offset>
bool ReadOffsets(const Offset* offsets, const Problem& problem, simd::Range& rows,
                 std::size_t* ends) {
  const std::size_t stride = problem.offsets.row_stride;
  const std::size_t given = problem.offsets.rows;
  const std::size_t count = problem.ids.rows;
  // As unsigned numbers, negative offsets are too large.
  const auto at = [&](std::size_t bag) {
    return bag == given ? count : static_cast<std::size_t>(ToInteger(offsets[bag * stride]));
  };
  const std::size_t first = at(rows.first);
  std::size_t end = first;
  for (std::size_t bag = rows.first, last = rows.end; bag < last; ++bag) {
    const std::size_t next = at(bag + 1);
    if (next < end) return false;
    end = next;
    *ends++ = end - first;
  }
  rows = {first, end};
  return end <= count;
}

template <class Id>
bool Locate(const Id* ids, std::size_t stride, std::size_t count, const Field field,
            std::size_t* positions, std::size_t step) {
  SPLITV_UNROLL_BY(4)
  for (std::size_t i = 0; i < count; ++i) {
    std::size_t row = 0;
    if (!FindRow(ids[i * stride], field.rows, row)) return false;
    positions[i * step] = static_cast<std::size_t>(field.start) + (row * field.width);
  }
  return true;
}

}  // namespace

bool BagList::Read(const Problem& problem, const Field& field, Bags bags, simd::Range rows) {
  ends.resize(rows.end - rows.first);
  if (bags == Bags::kFixed) {
    for (std::size_t i = 0; i < ends.size(); ++i) ends[i] = (i + 1) * field.length;
  } else {
    const auto read = [&](const auto* data) {
      data += field.offset_column * problem.offsets.column_stride;
      return ReadOffsets(data, problem, rows, ends.data());
    };
    if (!WithData(problem.offsets, read)) return false;
  }
  const std::size_t count = ends.back();
  positions.resize(std::max(positions.size(), count + kIdsAhead));
  if (count == 0) return true;

  const Matrix& ids = problem.ids;
  return WithData(ids, [&](const auto* data) {
    data += (rows.first * ids.row_stride) + (field.column * ids.column_stride);
    if (bags != Bags::kFixed)
      return Locate(data, ids.row_stride, count, field, positions.data(), 1);
    if (ends.size() == 1) return Locate(data, ids.column_stride, count, field, positions.data(), 1);
    // Bags are mostly shorter than a tile is tall, and the longer loop goes inside.
    for (std::size_t i = 0; i < field.length; ++i) {
      if (!Locate(data + (i * ids.column_stride), ids.row_stride, ends.size(), field, &positions[i],
                  field.length))
        return false;
    }
    return true;
  });
}

}  // namespace splitv::gather
