// What the kernels need from a compiler beyond C++17.
//
// An instruction set is switched on for a region of a file, not by a flag for all of it: the
// linker could otherwise keep an AVX-512 copy of an inline function that every path calls. So all
// that the kernels share with other files is included before any region opens. MSVC has
// no regions, and gets no /arch flag either: it takes any intrinsic without one.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "simd/prefetch.h"

#define SPLITV_PRAGMA(text) _Pragma(#text)

#if defined(__clang__)
#define SPLITV_BEGIN_TARGET(features) \
  SPLITV_PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define SPLITV_END_TARGET SPLITV_PRAGMA(clang attribute pop)
#elif defined(__GNUC__)
#define SPLITV_BEGIN_TARGET(features) \
  SPLITV_PRAGMA(GCC push_options) SPLITV_PRAGMA(GCC target(features))
#define SPLITV_END_TARGET SPLITV_PRAGMA(GCC pop_options)
#else
#define SPLITV_BEGIN_TARGET(features)
#define SPLITV_END_TARGET
#endif

// Arrays of vectors stay in registers only when the loops over them are unrolled, and calls
// inlined.
#ifndef __GNUC__
#define SPLITV_UNROLL_BY(count)
#define SPLITV_INLINE __forceinline
#elif defined(__SANITIZE_ADDRESS__)  // where both only make the build several times as long
#define SPLITV_UNROLL_BY(count)
#define SPLITV_INLINE inline
#else
#define SPLITV_UNROLL_BY(count) SPLITV_PRAGMA(GCC unroll count)
#define SPLITV_INLINE inline __attribute__((always_inline))
#endif
#define SPLITV_UNROLL SPLITV_UNROLL_BY(16)

#ifdef __GNUC__
#define SPLITV_RARELY(condition) __builtin_expect(condition, 0)
#else
#define SPLITV_RARELY(condition) (condition)
#endif
