#include "gather/cpu/bags.h"

#include <algorithm>

#include "gather/cpu/ids.h"
#include "gather/cpu/kernels.h"

namespace splitv::gather {
namespace {

// Narrows `rows`, from bags to the rows of the ids that they hold.
bool ReadOffsets(const Problem& problem, const Field& field, simd::Range& rows, std::size_t* ends) {
  // As unsigned numbers, negative offsets are too large.
  const auto first = static_cast<std::size_t>(OffsetOf(problem, field, rows.first));
  std::size_t end = first;
  for (std::size_t bag = rows.first; bag < rows.end; ++bag) {
    const auto next = static_cast<std::size_t>(OffsetOf(problem, field, bag + 1));
    if (next < end) return false;
    end = next;
    *ends++ = end - first;
  }
  rows = {first, end};
  return end <= problem.ids.rows;
}

template <class Id>
bool Locate(const Id* ids, std::size_t stride, std::size_t count, const Field field,
            std::size_t* positions) {
  for (std::size_t i = 0; i < count; ++i) {
    std::size_t row = 0;
    if (!FindRow(ids[i * stride], field.rows, row)) return false;
    positions[i] = static_cast<std::size_t>(field.start) + (row * field.width);
  }
  return true;
}

}  // namespace

bool BagList::Read(const Problem& problem, const Field& field, Bags bags, simd::Range rows) {
  ends.resize(rows.end - rows.first);
  if (bags == Bags::kFixed) {
    for (std::size_t i = 0; i < ends.size(); ++i) ends[i] = (i + 1) * field.length;
  } else if (!ReadOffsets(problem, field, rows, ends.data())) {
    return false;
  }
  const std::size_t count = ends.back();
  positions.resize(std::max(positions.size(), count + kIdsAhead));
  if (count == 0) return true;

  const Matrix& ids = problem.ids;
  return WithData(ids, [&](const auto* data) {
    data += (rows.first * ids.row_stride) + (field.column * ids.column_stride);
    if (bags != Bags::kFixed) return Locate(data, ids.row_stride, count, field, positions.data());
    for (std::size_t i = 0; i < ends.size(); ++i) {
      if (!Locate(data + (i * ids.row_stride), ids.column_stride, field.length, field,
                  &positions[i * field.length]))
        return false;
    }
    return true;
  });
}

}  // namespace splitv::gather
