# Finds a CUDA toolkit, and tries it on the real kernels before the build depends on it.
#
# nvcc is called directly. enable_language(CUDA) ends the whole build when it fails, and
# FindCUDAToolkit rejects the toolkit that NVIDIA publishes as Python wheels.

# Sets cuda_architectures to the wanted ones that this nvcc knows, oldest first.
function(splitv_choose_architectures)
  # A cubin also runs on the later minor versions of its architecture, except on Jetson.
  set(wanted 70 75 80 90 100 120)
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
    list(APPEND wanted 87 110 121)
  endif()
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
    set(CMAKE_CUDA_ARCHITECTURES "$ENV{CUDAARCHS}")
  endif()
  if(CMAKE_CUDA_ARCHITECTURES MATCHES "[0-9]")
    string(REGEX MATCHALL "[0-9]+" wanted "${CMAKE_CUDA_ARCHITECTURES}")
  endif()
  execute_process(COMMAND "${SPLITV_NVCC}" --list-gpu-arch OUTPUT_VARIABLE listing ERROR_QUIET)
  string(REGEX MATCHALL "[0-9]+" known "${listing}")
  set(chosen "")
  foreach(architecture IN LISTS wanted)
    if(architecture IN_LIST known AND architecture GREATER_EQUAL 70)
      list(APPEND chosen ${architecture})
    endif()
  endforeach()
  list(REMOVE_DUPLICATES chosen)
  list(SORT chosen COMPARE NATURAL)
  set(cuda_architectures "${chosen}" PARENT_SCOPE)
endfunction()

# Sets nvcc_command, which lacks only architectures and files.
function(splitv_make_nvcc_command)
  set(host "${CMAKE_CXX_COMPILER}")
  if(NOT "$ENV{CUDAHOSTCXX}" STREQUAL "")
    set(host "$ENV{CUDAHOSTCXX}")
  endif()
  set(host_flags -fPIC,-fvisibility=hidden)
  if(MSVC)
    set(host_flags /MD)
  endif()
  set(nvcc_command "${SPLITV_NVCC}" -ccbin "${host}" -Xcompiler ${host_flags} -std=c++17 -O3
      -Wno-deprecated-gpu-targets "-I${PROJECT_SOURCE_DIR}" PARENT_SCOPE)
endfunction()

# Asks nvcc where it lives, since the one on PATH may be a script.
function(splitv_find_cuda_runtime)
  execute_process(COMMAND ${nvcc_command} --dryrun -c "${kernels_source}"
                  OUTPUT_VARIABLE steps ERROR_VARIABLE steps)
  if(steps MATCHES "#\\$ TOP=([^\r\n]+)")
    file(TO_CMAKE_PATH "${CMAKE_MATCH_1}" top)
    file(GLOB roots "${top}/targets/*")
    list(PREPEND roots "${top}")
  endif()
  # Its own runtime comes before any other; Debian's lies in the system's folders.
  foreach(scope NO_DEFAULT_PATH "")
    find_path(SPLITV_CUDA_INCLUDE cuda_runtime_api.h HINTS ${roots} PATH_SUFFIXES include ${scope})
    find_library(SPLITV_CUDART cudart_static HINTS ${roots} PATH_SUFFIXES lib64 lib lib/x64 ${scope})
  endforeach()
  set(cudart_libraries "${SPLITV_CUDART}")
  if(NOT WIN32)
    list(APPEND cudart_libraries ${CMAKE_DL_LIBS} rt pthread)
  endif()
  set(cudart_libraries "${cudart_libraries}" PARENT_SCOPE)
endfunction()

# Sets cuda_problem unless the kernels compile for one architecture and link.
function(splitv_try_kernels)
  list(GET cuda_architectures -1 newest)
  set(trial "${CMAKE_CURRENT_BINARY_DIR}/trial")
  set(object "${trial}/kernels${CMAKE_CXX_OUTPUT_EXTENSION}")
  file(WRITE "${trial}/main.cc" "int main() {}\n")
  execute_process(COMMAND ${nvcc_command} -arch=sm_${newest} -c "${kernels_source}" -o "${object}"
                  RESULT_VARIABLE failed OUTPUT_VARIABLE log ERROR_VARIABLE log)
  if(failed)
    set(cuda_problem "${SPLITV_NVCC} cannot compile the kernels (CUDAHOSTCXX gives it another \
host compiler):\n${log}" PARENT_SCOPE)
    return()
  endif()
  try_compile(SPLITV_KERNELS_LINK "${trial}" SOURCES "${trial}/main.cc"
              LINK_LIBRARIES "${object}" ${cudart_libraries} OUTPUT_VARIABLE log)
  if(NOT SPLITV_KERNELS_LINK)
    set(cuda_problem "the kernels do not link with ${SPLITV_CUDART}:\n${log}" PARENT_SCOPE)
  endif()
endfunction()

set(cuda_problem "")
if(NOT "$ENV{CUDACXX}" STREQUAL "")
  set(SPLITV_NVCC "$ENV{CUDACXX}" CACHE FILEPATH "The CUDA compiler")
endif()
find_program(SPLITV_NVCC nvcc PATHS ENV CUDA_PATH ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES bin)
if(NOT SPLITV_NVCC)
  set(cuda_problem "nvcc was not found: put it on PATH, or name it in CUDACXX")
  return()
endif()

# Called through a link, nvcc does not find the rest of its toolkit. A link to ccache must stay.
get_filename_component(link_target "${SPLITV_NVCC}" REALPATH)
if(EXISTS "${link_target}" AND link_target MATCHES "/nvcc$")
  set(SPLITV_NVCC "${link_target}")
endif()

execute_process(COMMAND "${SPLITV_NVCC}" --version OUTPUT_VARIABLE banner ERROR_QUIET)
if(NOT banner MATCHES "release ([0-9]+\\.[0-9]+)")
  set(cuda_problem "${SPLITV_NVCC} does not run, or is not nvcc")
  return()
elseif(CMAKE_MATCH_1 VERSION_LESS 12.1)
  set(cuda_problem "${SPLITV_NVCC} is CUDA ${CMAKE_MATCH_1}, and the kernels need 12.1 or later")
  return()
endif()

splitv_choose_architectures()
if(NOT cuda_architectures)
  set(cuda_problem "CUDAARCHS holds no architecture from 70 on that ${SPLITV_NVCC} knows")
  return()
endif()

splitv_make_nvcc_command()
splitv_find_cuda_runtime()
if(NOT SPLITV_CUDA_INCLUDE OR NOT SPLITV_CUDART)
  set(cuda_problem "${SPLITV_NVCC} comes without cuda_runtime_api.h or the cudart_static library")
  return()
endif()
splitv_try_kernels()
