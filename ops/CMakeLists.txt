cmake_minimum_required(VERSION 3.18...3.31)
project(splitv_ops NONE)

include(CheckLanguage)
check_language(CXX)
if(NOT CMAKE_CXX_COMPILER)
  message(WARNING "No C++ compiler was found, so splitv-onnx is installed without its kernel "
                  "library. Models still run, on onnxruntime's own operators.")
  return()
endif()
enable_language(CXX)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

# Everything that knows nothing of onnxruntime.
add_library(splitv_engine STATIC
  gather/cpu/bags.cc
  gather/cpu/engine.cc
  gather/cpu/faults.cc
  gather/cpu/isa/avx2.cc
  gather/cpu/isa/neon.cc
  gather/cpu/isa/portable.cc
  gather/layout.cc
  matmul/cpu/engine.cc
  matmul/cpu/isa/avx2.cc
  matmul/cpu/isa/avx512.cc
  matmul/cpu/isa/neon.cc
  matmul/cpu/isa/portable.cc
  matmul/layout.cc
  simd/isa.cc
  simd/pages.cc
  simd/processor.cc
  split/cpu/engine.cc
  split/cpu/isa.cc
  split/cpu/isa/avx2.cc
  split/cpu/isa/avx512.cc
  split/cpu/isa/neon.cc
  split/cpu/isa/portable.cc
  split/cpu/plan.cc
  split/cpu/task.cc
  split/cpu/tiling.cc
  split/layout.cc
  split/sizes.cc)
target_include_directories(splitv_engine PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}")
if(MINGW AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # GCC on Windows spills AVX registers with aligned moves to a stack that it does not align.
  target_compile_options(splitv_engine PRIVATE -Wa,-muse-unaligned-vector-move)
endif()

# The binding to onnxruntime, and the part of each op that its providers share.
add_library(splitv_binding STATIC
  gather/op.cc
  matmul/op.cc
  ort/call.cc
  ort/inference.cc
  ort/node.cc
  ort/op.cc
  ort/residence.cc
  ort/status.cc
  ort/tensor.cc
  split/elements.cc
  split/op.cc)
target_link_libraries(splitv_binding PUBLIC splitv_engine ${CMAKE_DL_LIBS})

add_library(splitv_ops SHARED library.cc gather/cpu/op.cc matmul/cpu/op.cc split/cpu/op.cc)
target_link_libraries(splitv_ops PRIVATE splitv_binding)

# Hidden visibility still lets the standard library's templates out.
if(APPLE)
  foreach(symbol RegisterCustomOps splitv_cpu_isa splitv_cuda_problem)
    target_link_options(splitv_ops PRIVATE "LINKER:-exported_symbol,_${symbol}")
  endforeach()
elseif(WIN32)
  set_target_properties(splitv_ops PROPERTIES PREFIX "")
  if(MINGW)
    target_link_options(splitv_ops PRIVATE -static)  # Python has none of its run-time DLLs
  endif()
else()
  target_link_options(splitv_ops PRIVATE
    "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
endif()

if(NOT DEFINED SPLITV_ONNX_CUDA)
  set(SPLITV_ONNX_CUDA "$ENV{SPLITV_ONNX_CUDA}")
endif()
string(TOLOWER "${SPLITV_ONNX_CUDA}" SPLITV_ONNX_CUDA)
if(SPLITV_ONNX_CUDA STREQUAL "")
  set(SPLITV_ONNX_CUDA auto)
endif()
if(NOT SPLITV_ONNX_CUDA MATCHES "^(auto|on|off)$")
  message(FATAL_ERROR "SPLITV_ONNX_CUDA must be auto, on or off, got '${SPLITV_ONNX_CUDA}'")
endif()
if(NOT SPLITV_ONNX_CUDA STREQUAL "off" AND EXISTS "${CMAKE_CURRENT_SOURCE_DIR}/cuda/CMakeLists.txt")
  add_subdirectory(cuda)
endif()

install(TARGETS splitv_ops
  LIBRARY DESTINATION splitv_onnx/_lib
  RUNTIME DESTINATION splitv_onnx/_lib)
