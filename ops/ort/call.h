// What a kernel can reach during one run.
#pragma once

#include <cstddef>
#include <cstdint>

#include "ort/abi.h"
#include "simd/tasks.h"

namespace splitv::ort {

struct Call {
  const Api& api;
  OrtKernelContext* context;

  // Throws std::invalid_argument if the node leaves it out.
  [[nodiscard]] const OrtValue* Input(std::size_t index) const;

  // Allocates it. Null if the node leaves it unnamed.
  [[nodiscard]] OrtValue* Output(std::size_t index, const std::int64_t* shape,
                                 std::size_t rank) const;

  // The session's thread pool. It borrows this Call.
  [[nodiscard]] simd::ParallelFor Threads() const;

  // The provider's cudaStream_t.
  [[nodiscard]] void* Stream() const;
};

}  // namespace splitv::ort
