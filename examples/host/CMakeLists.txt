cmake_minimum_required(VERSION 3.18...3.31)
project(splitv_host CXX)

# Point CMAKE_PREFIX_PATH at an onnxruntime release, or at a conda environment that holds one.
find_path(ONNXRUNTIME_HEADERS onnxruntime_cxx_api.h REQUIRED
  PATH_SUFFIXES onnxruntime onnxruntime/core/session)
find_library(ONNXRUNTIME_LIBRARY onnxruntime REQUIRED)

# The kernel library is loaded at run time, so nothing of splitv-onnx is linked.
add_executable(host main.cc)
target_compile_features(host PRIVATE cxx_std_17)
target_include_directories(host SYSTEM PRIVATE "${ONNXRUNTIME_HEADERS}")
target_link_libraries(host PRIVATE "${ONNXRUNTIME_LIBRARY}")
