// Neighbouring elements that one instruction loads or stores.
#pragma once

#include <vector_types.h>

#include <cstdint>
#include <cstring>
#include <type_traits>

#include "cuda/access.h"
#include "cuda/threads.h"

namespace splitv::cuda {

template <typename T, std::uint32_t kCount>
struct Pack {
  T lanes[kCount];
};

// The type that is loaded in place of a pack. It is aligned to its size.
template <typename T, std::uint32_t kCount>
struct Word {
  using Type = T;
};

template <typename T>
struct Word<T, kVectorFloats> {
  using Type = std::conditional_t<sizeof(T) == 1, std::uint32_t,
                                  std::conditional_t<sizeof(T) == 2, uint2, uint4>>;
};

// `from` must be aligned to the whole pack.
template <std::uint32_t kCount, typename T>
SPLITV_HOST_DEVICE Pack<T, kCount> LoadPack(const T* from) {
  const auto word = LoadGlobal(reinterpret_cast<const typename Word<T, kCount>::Type*>(from));
  Pack<T, kCount> pack{};
  static_assert(sizeof(pack) == sizeof(word));
  memcpy(&pack, &word, sizeof(pack));
  return pack;
}

template <std::uint32_t kCount>
SPLITV_HOST_DEVICE void StorePack(float* to, Pack<float, kCount> pack) {
  if constexpr (kCount == 1) {
    *to = pack.lanes[0];
  } else {
    uint4 word{};
    static_assert(sizeof(pack) == sizeof(word));
    memcpy(&word, &pack, sizeof(word));
    StoreVector(reinterpret_cast<std::uintptr_t>(to), word);
  }
}

}  // namespace splitv::cuda
