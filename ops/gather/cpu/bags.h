// Checks the ids of one field's bags, and turns them into positions in the table.
#pragma once

#include <cstddef>
#include <vector>

#include "gather/layout.h"
#include "simd/tasks.h"

namespace splitv::gather {

// As Pools takes them. One serves a thread for many calls, and only ever grows.
struct BagList {
  std::vector<std::size_t> positions;
  std::vector<std::size_t> ends;

  // Returns false at a bad id or offset.
  bool Read(const Problem& problem, const Field& field, Bags bags, simd::Range rows);
};

}  // namespace splitv::gather
