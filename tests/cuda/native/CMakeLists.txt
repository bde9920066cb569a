cmake_minimum_required(VERSION 3.19...3.31)

include(shapes.cmake)
splitv_write_shapes("${PROJECT_SOURCE_DIR}/../benchmarks/shapes.json" shapes.inc)

# Builds device_tests and benchmark, their names ending in `suffix`, on the library `device`.
function(splitv_add_programs suffix device)
  add_library(harness${suffix} STATIC device.cc device_split.cc)
  target_link_libraries(harness${suffix} PUBLIC ${device} splitv_engine)
  target_include_directories(harness${suffix} PUBLIC "${CMAKE_CURRENT_BINARY_DIR}")
  foreach(program device_tests benchmark)
    add_executable(${program}${suffix} ${program}.cc)
    target_link_libraries(${program}${suffix} PRIVATE harness${suffix})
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
add_executable(split_pipe split_pipe.cc device.cc)
target_link_libraries(split_pipe PRIVATE sanitized)

add_library(binding OBJECT without_provider.cc ${op_sources})
target_link_libraries(binding PUBLIC splitv_cuda_headers splitv_binding)
target_compile_options(binding PRIVATE -O0)
foreach(device emulated splitv_cuda)
  add_library(binding_${device} MODULE)
  target_link_libraries(binding_${device} PRIVATE binding ${device})
  target_link_options(binding_${device} PRIVATE LINKER:-z,nodelete,-z,defs)
endforeach()
