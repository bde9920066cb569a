// The memory accesses, which alone are spelled differently on the device and on the host.
#pragma once

#include <vector_types.h>

#include <cstdint>

#include "cuda/threads.h"

#ifdef __CUDACC__
#include <cuda_pipeline_primitives.h>
#endif

namespace splitv::cuda {

template <typename T>
SPLITV_HOST_DEVICE T LoadGlobal(const T* from) {
#ifdef __CUDA_ARCH__
  return __ldg(from);
#else
  return *from;
#endif
}

template <typename Unit>
SPLITV_HOST_DEVICE void StoreUnit(std::uintptr_t to, Unit value) {
  *reinterpret_cast<Unit*>(to) = value;  // NOLINT(performance-no-int-to-ptr)
}

// Spelled out, so that no compiler splits it: 4-byte stores halve the bandwidth.
SPLITV_HOST_DEVICE void StoreVector(std::uintptr_t to, uint4 value) {
#ifdef __CUDA_ARCH__
  asm volatile("st.global.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(
                   __cvta_generic_to_global(reinterpret_cast<void*>(to))),
               "r"(value.x), "r"(value.y), "r"(value.z), "r"(value.w)
               : "memory");
#else
  StoreUnit(to, value);
#endif
}

// cp.async from sm_80 on, and a load and a store before. The kernel waits for it.
SPLITV_HOST_DEVICE void StartCopyToShared(uint4* to, const uint4* from) {
#ifdef __CUDA_ARCH__
  __pipeline_memcpy_async(to, from, kVectorBytes);
#else
  *to = *from;
#endif
}

}  // namespace splitv::cuda
