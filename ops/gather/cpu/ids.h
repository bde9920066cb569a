// Reading ids and offsets.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "gather/layout.h"
#include "simd/compiler.h"
#include "simd/processor.h"

#ifdef SPLITV_X86
#include <xmmintrin.h>
#endif

namespace splitv::gather {

// Calls `use` with a pointer, of the right type, to the matrix's first element.
template <class Use>
auto WithData(const Matrix& matrix, const Use& use) {
  if (matrix.type == IdType::kInt64) return use(static_cast<const std::int64_t*>(matrix.data));
  if (matrix.type == IdType::kInt32) return use(static_cast<const std::int32_t*>(matrix.data));
  return use(static_cast<const float*>(matrix.data));
}

// A float that no integer holds becomes one that no table holds.
template <class Id>
SPLITV_INLINE std::int64_t ToInteger(Id id) {
  if constexpr (std::is_floating_point_v<Id>) {
#ifdef SPLITV_X86
    return _mm_cvttss_si64(_mm_set_ss(id));  // which does just that
#else
    if (SPLITV_RARELY(!(std::fabs(id) < 0x1p63F))) return std::numeric_limits<std::int64_t>::min();
    return static_cast<std::int64_t>(id);
#endif
  } else {
    return id;
  }
}

// Sets `row` to the one that the id names, and returns whether the table has it.
template <class Id>
SPLITV_INLINE bool FindRow(Id id, std::int64_t rows, std::size_t& row) {
  row = static_cast<std::size_t>(ToInteger(id));
  if (SPLITV_RARELY(row >= static_cast<std::size_t>(rows))) {
    row += static_cast<std::size_t>(rows);
    return row < static_cast<std::size_t>(rows);
  }
  return true;
}

}  // namespace splitv::gather
