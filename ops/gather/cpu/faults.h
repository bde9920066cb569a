#pragma once

#include "gather/layout.h"

namespace splitv::gather {

// Finds the first bad id or offset, and throws a std::invalid_argument that names it. Kernels only
// notice that there is one, so that the message does not depend on the threads.
[[noreturn]] void ThrowFault(const Layout& layout, const Problem& problem);

}  // namespace splitv::gather
