#pragma once

#include <cstdint>
#include <vector>

namespace splitv {

using Shape = std::vector<std::int64_t>;

}  // namespace splitv
