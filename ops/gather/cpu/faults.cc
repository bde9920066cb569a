#include "gather/cpu/faults.h"

#include <array>
#include <cstdio>
#include <stdexcept>
#include <string>

#include "gather/cpu/ids.h"
#include "simd/tasks.h"

namespace splitv::gather {
namespace {

template <class Id>
std::string Shown(Id id) {
  return std::to_string(id);
}

std::string Shown(float id) {
  if (std::isnan(id)) return "NaN";
  std::array<char, 32> text{};
  std::snprintf(text.data(), text.size(), "%.9g", static_cast<double>(id));
  return text.data();
}

// Where a field's bag starts among its ids, or for the bag after the last, where that one ends.
std::int64_t OffsetOf(const Problem& problem, const Field& field, std::size_t bag) {
  const Matrix& offsets = problem.offsets;
  if (bag == offsets.rows) return static_cast<std::int64_t>(problem.ids.rows);
  const std::size_t at = (bag * offsets.row_stride) + (field.offset_column * offsets.column_stride);
  return WithData(offsets, [&](const auto* data) { return ToInteger(data[at]); });
}

class Search {
 public:
  Search(const Layout& layout, const Problem& problem, std::size_t index)
      : layout_(layout), problem_(problem), field_(layout.fields[index]), index_(index) {}

  void Run() const {
    if (field_.kind == Kind::kDense) return;
    const simd::Range rows =
        layout_.bags == Bags::kFixed ? simd::Range{0, problem_.rows} : CheckOffsets();
    for (std::size_t row = rows.first; row < rows.end; ++row) {
      for (std::size_t i = 0; i < field_.length; ++i) CheckId(row, field_.column + i);
    }
  }

 private:
  // Returns the ids that the bags hold.
  [[nodiscard]] simd::Range CheckOffsets() const {
    const auto count = static_cast<std::int64_t>(problem_.ids.rows);
    std::int64_t least = 0;
    for (std::size_t bag = 0; bag <= problem_.rows; ++bag) {
      const std::int64_t offset = OffsetOf(problem_, field_, bag);
      if (offset < least || offset > count) {
        Refuse(
            "offsets", bag, field_.offset_column, Shown(offset),
            Shown(least) + ", " + Shown(count) + "]: offsets never fall, and end within the ids");
      }
      least = offset;
    }
    return {static_cast<std::size_t>(OffsetOf(problem_, field_, 0)),
            static_cast<std::size_t>(least)};
  }

  void CheckId(std::size_t row, std::size_t column) const {
    WithData(problem_.ids, [&](const auto* ids) {
      const auto id = ids[(row * problem_.ids.row_stride) + (column * problem_.ids.column_stride)];
      if (std::size_t found = 0; FindRow(id, field_.rows, found)) return;
      Refuse("ids", row, column, Shown(id),
             Shown(-field_.rows) + ", " + Shown(field_.rows - 1) + "]: its table has " +
                 Shown(field_.rows) + " rows");
    });
  }

  [[noreturn]] void Refuse(const char* input, std::size_t row, std::size_t column,
                           const std::string& value, const std::string& range) const {
    const std::string place =
        layout_.axis == 1 ? Shown(row) + ", " + Shown(column) : Shown(column) + ", " + Shown(row);
    throw std::invalid_argument("field " + Shown(index_) + ": " + input + "[" + place + "] is " +
                                value + ", outside [" + range);
  }

  const Layout& layout_;
  const Problem& problem_;
  const Field& field_;
  std::size_t index_;
};

}  // namespace

void ThrowFault(const Layout& layout, const Problem& problem) {
  for (std::size_t i = 0; i < layout.fields.size(); ++i) Search(layout, problem, i).Run();
  throw std::runtime_error("memory ran out, or the ids changed during the run");
}

}  // namespace splitv::gather
