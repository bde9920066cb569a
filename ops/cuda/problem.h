#pragma once

namespace splitv::cuda {

// Null when a visible device can run the kernels; otherwise what is missing, and the cure.
// The first call loads the driver, but creates no context.
const char* Problem();

}  // namespace splitv::cuda
