#include "split/layout.h"

#include <algorithm>
#include <utility>

namespace splitv {

Layout MakeLayout(const Shape& shape, Sizes sizes, std::int64_t split_dim, std::int64_t num_split) {
  CheckSizes(sizes, num_split);
  const std::size_t axis = ResolveAxis(split_dim, shape.size());
  ResolveSizes(sizes, shape[axis]);

  // The other dimensions of an empty tensor may multiply to anything.
  if (std::find(shape.begin(), shape.end(), 0) != shape.end()) {
    return {axis, std::move(sizes), 0, 0};
  }
  Layout layout{axis, std::move(sizes), 1, 1};
  for (std::size_t i = 0; i < shape.size(); ++i) {
    if (i < axis) layout.rows *= static_cast<std::size_t>(shape[i]);
    if (i > axis) layout.inner *= static_cast<std::size_t>(shape[i]);
  }
  return layout;
}

}  // namespace splitv
