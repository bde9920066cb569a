# Adds the CUDA ops to splitv_ops. Under SPLITV_ONNX_CUDA=auto, nothing here fails the build.
option(SPLITV_CUDA_DEVICE_TESTS "Build the tests and the benchmark that need a card" OFF)
option(SPLITV_CUDA_HOST_TESTS "Build the tests that run the kernels' code on the host" OFF)

set(kernels_source "${PROJECT_SOURCE_DIR}/cuda/kernels.cu")
include(toolkit.cmake)
if(cuda_problem)
  if(SPLITV_ONNX_CUDA STREQUAL "on")
    message(FATAL_ERROR "SPLITV_ONNX_CUDA is on, but ${cuda_problem}")
  elseif(SPLITV_NVCC)
    message(WARNING "Building without CUDA, because ${cuda_problem}")
  else()
    message(STATUS "Building without CUDA, because ${cuda_problem}")
  endif()
  return()
endif()
message(STATUS "Building the CUDA kernels with ${SPLITV_NVCC} for ${cuda_architectures} and PTX")

# PTX of the newest architecture serves later cards, and of the oldest any card in between.
list(GET cuda_architectures 0 -1 virtual_architectures)
list(REMOVE_DUPLICATES virtual_architectures)
set(code_flags "")
foreach(architecture IN LISTS cuda_architectures)
  list(APPEND code_flags -gencode arch=compute_${architecture},code=sm_${architecture})
endforeach()
foreach(architecture IN LISTS virtual_architectures)
  list(APPEND code_flags -gencode arch=compute_${architecture},code=compute_${architecture})
endforeach()

set(kernels_object "${CMAKE_CURRENT_BINARY_DIR}/kernels${CMAKE_CXX_OUTPUT_EXTENSION}")
file(GLOB headers *.h ../*.h ../*/*.h ../*/cuda/*.h)
add_custom_command(
  OUTPUT "${kernels_object}"
  COMMAND ${nvcc_command} ${code_flags} --threads 0 -c "${kernels_source}" -o "${kernels_object}"
  DEPENDS "${kernels_source}" ${headers}
  COMMENT "Compiling the CUDA kernels"
  VERBATIM)

if(SPLITV_CUDA_HOST_TESTS)
  add_compile_options(-Wall -Wextra -Werror)
endif()

add_library(splitv_cuda_headers INTERFACE)
target_include_directories(splitv_cuda_headers INTERFACE "${PROJECT_SOURCE_DIR}")
target_include_directories(splitv_cuda_headers SYSTEM INTERFACE "${SPLITV_CUDA_INCLUDE}")

# The runtime is linked statically. It looks for the driver at its first call, not when loaded.
set(host_sources cuda/problem.cc gather/cuda/plan.cc matmul/cuda/plan.cc
  split/cuda/plan.cc split/cuda/run.cc)
list(TRANSFORM host_sources PREPEND "${PROJECT_SOURCE_DIR}/")
add_library(splitv_cuda STATIC ${host_sources} "${kernels_object}")
target_link_libraries(splitv_cuda PUBLIC splitv_cuda_headers ${cudart_libraries})

target_sources(splitv_ops PRIVATE "${CMAKE_CURRENT_SOURCE_DIR}/ops.cc")
target_link_libraries(splitv_ops PRIVATE splitv_cuda)
target_compile_definitions(splitv_ops PRIVATE SPLITV_WITH_CUDA)

if(SPLITV_CUDA_DEVICE_TESTS OR SPLITV_CUDA_HOST_TESTS)
  add_subdirectory("${PROJECT_SOURCE_DIR}/../tests/cuda/native" tests)
endif()
