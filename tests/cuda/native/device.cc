#include "device.h"

#include <iostream>

#include "cuda/check.h"
#include "cuda/problem.h"

namespace splitv::cuda {
namespace {

void* Allocate(std::size_t bytes) {
  void* memory = nullptr;
  const cudaError_t error = cudaMalloc(&memory, bytes);
  if (error == cudaErrorMemoryAllocation) throw OutOfMemory("the device has too little memory");
  Check(error, "an allocation");
  return memory;
}

}  // namespace

Buffer::Buffer(std::size_t bytes, std::size_t shift)
    : memory_(Allocate(shift + bytes), cudaFree), shift_(shift) {}

void Upload(std::byte* to, const void* from, std::size_t bytes, cudaStream_t stream) {
  Check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyHostToDevice, stream), "an upload");
  Check(cudaStreamSynchronize(stream), "the work on the stream");
}

void Download(void* to, const std::byte* from, std::size_t bytes, cudaStream_t stream) {
  Check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, stream), "a download");
  Check(cudaStreamSynchronize(stream), "the work on the stream");
}

int Main(const std::function<void(cudaStream_t)>& body) {
  try {
    if (const char* problem = Problem()) throw std::runtime_error(problem);
    cudaDeviceProp properties{};
    Check(cudaGetDeviceProperties(&properties, 0), "reading the device's name");
    std::cerr << "Device: " << properties.name << '\n';
    cudaStream_t stream = nullptr;
    Check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "creating a stream");
    const Owned<cudaStream_t> owner(stream, cudaStreamDestroy);
    body(stream);
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}

}  // namespace splitv::cuda
