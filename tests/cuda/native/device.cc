#include "device.h"

#include <cstdint>
#include <iostream>
#include <vector>

#include "cuda/check.h"
#include "cuda/problem.h"

namespace splitv::cuda {
namespace {

constexpr std::uint8_t kWiped = 0xA5;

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

void Wipe(std::byte* first, std::size_t bytes, cudaStream_t stream) {
  Check(cudaMemsetAsync(first, kWiped, bytes, stream), "wiping an output");
}

void VerifyUntouched(const std::byte* first, std::size_t bytes, cudaStream_t stream) {
  if (bytes == 0) return;
  std::vector<std::uint8_t> got(bytes);
  Download(got.data(), first, bytes, stream);
  if (got != std::vector<std::uint8_t>(bytes, kWiped)) {
    throw std::runtime_error("bytes outside an output were written");
  }
}

// In this mode, an allocation or a wait anywhere in the process spoils the capture.
Owned<cudaGraphExec_t> Capture(const std::function<void()>& run, std::size_t launches,
                               cudaStream_t stream) {
  cudaGraph_t graph = nullptr;
  Check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), "starting a capture");
  run();
  Check(cudaStreamEndCapture(stream, &graph), "the capture");
  const Owned<cudaGraph_t> owner(graph, cudaGraphDestroy);
  std::size_t nodes = 0;
  Check(cudaGraphGetNodes(graph, nullptr, &nodes), "counting a graph's nodes");
  if (nodes != launches) {
    throw std::runtime_error("the graph has " + std::to_string(nodes) + " nodes");
  }
  cudaGraphExec_t instance = nullptr;
  Check(cudaGraphInstantiate(&instance, graph, 0), "instantiating a graph");
  return {instance, cudaGraphExecDestroy};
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
