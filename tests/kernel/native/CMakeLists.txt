# Tests of ops/ that need no onnxruntime session. They need a POSIX system, and GCC or Clang.
cmake_minimum_required(VERSION 3.18...3.31)
project(splitv_native_tests CXX)
set(CMAKE_CXX_STANDARD 17)

set(SPLITV_ONNX_CUDA off)
add_subdirectory(../../../ops ops)

enable_testing()
foreach(name allocation_test engine_test layouts_fuzz sizes_fuzz)
  add_executable(${name} ${name}.cc)
  target_link_libraries(${name} PRIVATE splitv_engine)
  add_test(NAME ${name} COMMAND ${name})
endforeach()

# It reads the cases that fused_cases.py writes.
add_executable(fused_test fused_test.cc)
target_link_libraries(fused_test PRIVATE splitv_engine)
