cmake_minimum_required(VERSION 3.19...3.31)

include(shapes.cmake)
splitv_write_shapes("${PROJECT_SOURCE_DIR}/../benchmarks/shapes.json" shapes.inc)

# The programs are compiled once, and linked for a card and for the stand-in.
add_library(harness OBJECT device.cc device_gather.cc device_matmul.cc device_split.cc)
add_library(device_tests_main OBJECT device_tests.cc fused_tests.cc)
add_library(benchmark_main OBJECT benchmark.cc)
target_include_directories(benchmark_main PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
foreach(objects harness device_tests_main benchmark_main)
  target_link_libraries(${objects} PRIVATE splitv_cuda_headers)
  target_compile_options(${objects} PRIVATE -O1)
endforeach()

# Builds device_tests and benchmark, their names ending in `suffix`, on the library `device`.
function(splitv_add_programs suffix device)
  foreach(program device_tests benchmark)
    add_executable(${program}${suffix})
    target_link_libraries(${program}${suffix} PRIVATE ${program}_main harness ${device} splitv_engine)
  endforeach()
endfunction()

if(SPLITV_CUDA_DEVICE_TESTS)
  splitv_add_programs("" splitv_cuda)
endif()
if(NOT SPLITV_CUDA_HOST_TESTS)
  return()
endif()

# Libraries like splitv_cuda, in which the host plays the device.
foreach(library emulated sanitized)
  add_library(${library} STATIC ${host_sources} emulated_kernels.cc emulated_runtime.cc)
  target_link_libraries(${library} PUBLIC splitv_cuda_headers)
  # The threads' work sees the same bytes as units and as vectors.
  target_compile_options(${library} PRIVATE -fno-strict-aliasing)
endforeach()
target_compile_options(emulated PRIVATE -O2)

# `undefined` includes alignment, which x86 forgives and a device does not.
set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
target_compile_options(sanitized PUBLIC ${sanitizers} -O1 -g1)
target_link_options(sanitized PUBLIC ${sanitizers})

splitv_add_programs(_emulated emulated)
foreach(pipe split_pipe fused_pipe)
  add_executable(${pipe} ${pipe}.cc)
  target_link_libraries(${pipe} PRIVATE harness sanitized splitv_engine)
endforeach()

# The kernel library as it is installed, but for the emulated grid in place of kernels.cu.
get_target_property(library_sources splitv_ops SOURCES)
list(TRANSFORM library_sources PREPEND "${PROJECT_SOURCE_DIR}/" REGEX "^[^/]")
add_library(splitv_ops_emulated MODULE ${library_sources})
target_compile_definitions(splitv_ops_emulated PRIVATE SPLITV_WITH_CUDA)
target_link_libraries(splitv_ops_emulated PRIVATE splitv_binding emulated)
target_link_options(splitv_ops_emulated PRIVATE
  "LINKER:-z,defs,--version-script=${PROJECT_SOURCE_DIR}/exports.map")

# tests/cuda/stand_ins.py makes a libcudart of this, for onnxruntime's CUDA provider.
add_library(provider_runtime STATIC emulated_runtime.cc provider_runtime.cc)
target_link_libraries(provider_runtime PRIVATE splitv_cuda_headers)
set_target_properties(provider_runtime PROPERTIES CXX_VISIBILITY_PRESET default)
