// What all the kernels assume of their threads, and the words for code that also runs on the host.
#pragma once

#include <cstdint>

#ifdef __CUDACC__
#define SPLITV_HOST_DEVICE __host__ __device__ __forceinline__
#define SPLITV_HOST_DEVICE_CALLED __host__ __device__ __noinline__ inline
#else
#define SPLITV_HOST_DEVICE inline
#define SPLITV_HOST_DEVICE_CALLED inline
#endif

#ifdef __CUDA_ARCH__
#define SPLITV_UNROLL _Pragma("unroll")
#define SPLITV_KEEP_LOOP _Pragma("unroll 1")
#else
#define SPLITV_UNROLL
#define SPLITV_KEEP_LOOP
#endif

namespace splitv::cuda {

constexpr std::uint32_t kBlockThreads = 256;
constexpr std::uint32_t kVectorBytes = 16;
constexpr std::uint32_t kVectorFloats = kVectorBytes / sizeof(float);

// The limit since CUDA 12.1 on sm_70 and later. Before, it was 4,096.
constexpr std::uint32_t kMaxParameterBytes = 32764;

constexpr std::uint64_t DivideUp(std::uint64_t value, std::uint64_t divisor) {
  return (value + divisor - 1) / divisor;
}

inline std::uint64_t AddressOf(const void* pointer) {
  return reinterpret_cast<std::uintptr_t>(pointer);
}

// The last index below `count` that `holds`, by binary search. Index 0 must hold.
template <typename Holds>
SPLITV_HOST_DEVICE std::uint32_t FindLast(std::uint32_t count, const Holds& holds) {
  std::uint32_t low = 0;
  std::uint32_t high = count;
  while (high - low > 1) {
    const std::uint32_t middle = (low + high) / 2;
    if (holds(middle)) {
      low = middle;
    } else {
      high = middle;
    }
  }
  return low;
}

}  // namespace splitv::cuda
