// Stands in for the CUDA runtime, so that the device tests, the benchmark and the op can be run
// without a card. EMULATED_DRIVER, EMULATED_DEVICES and EMULATED_CAPABILITY describe the machine.

#include <cuda_runtime_api.h>
#include <sys/mman.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <string>
#include <string_view>
#include <utility>

#include "emulated_stream.h"

struct CUgraphExec_st : CUgraph_st {};

struct CUevent_st {
  std::chrono::steady_clock::time_point time;
};

namespace {

int Setting(const char* name, int usual) {
  const char* value = std::getenv(name);
  return value == nullptr ? usual : std::stoi(value);
}

template <typename T>
cudaError_t Give(T* result, T value) {
  *result = value;
  return cudaSuccess;
}

template <typename T>
cudaError_t Destroy(T* handle) {
  delete handle;
  return cudaSuccess;
}

}  // namespace

cudaError_t splitv::cuda::emulated::Submit(cudaStream_t stream, std::function<void()> work) {
  if (stream == nullptr) return cudaErrorInvalidResourceHandle;
  if (stream->capture != nullptr) {
    stream->capture->nodes.push_back(std::move(work));
  } else {
    work();
  }
  return cudaSuccess;
}

using splitv::cuda::emulated::Submit;

const char* cudaGetErrorName(cudaError_t /*error*/) { return "an error"; }
const char* cudaGetErrorString(cudaError_t /*error*/) { return "the emulated device refused"; }

cudaError_t cudaDriverGetVersion(int* version) {
  return Give(version, Setting("EMULATED_DRIVER", CUDART_VERSION));
}

cudaError_t cudaGetDeviceCount(int* count) {
  const int devices = Setting("EMULATED_DEVICES", 1);
  if (devices < 0) return cudaErrorSystemDriverMismatch;
  return devices == 0 ? cudaErrorNoDevice : Give(count, devices);
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int /*device*/) {
  const int capability = Setting("EMULATED_CAPABILITY", 90);
  const bool major = attribute == cudaDevAttrComputeCapabilityMajor;
  return Give(value, major ? capability / 10 : capability % 10);
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int /*device*/) {
  *properties = {};
  const std::string_view name = "host emulation, not a GPU";
  name.copy(properties->name, name.size());
  // onnxruntime sizes its own launches by these, and divides by some.
  properties->major = 9;
  properties->warpSize = 32;
  properties->multiProcessorCount = 1;
  properties->maxThreadsPerBlock = properties->maxThreadsPerMultiProcessor = 1024;
  properties->sharedMemPerBlock = std::size_t{48} * 1024;
  std::fill_n(properties->maxThreadsDim, 3, 1024);
  std::fill_n(properties->maxGridSize, 3, 65535);
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** memory, std::size_t bytes) {
  // On small pages, the large tests spend most of their time in page faults.
  constexpr std::size_t kHugePage = 1U << 21U;
  const bool huge = bytes >= kHugePage;
  if (posix_memalign(memory, huge ? kHugePage : 256, bytes) != 0) return cudaErrorMemoryAllocation;
  if (huge) madvise(*memory, bytes, MADV_HUGEPAGE);
  return cudaSuccess;
}

cudaError_t cudaFree(void* memory) {
  std::free(memory);
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind /*kind*/,
                            cudaStream_t stream) {
  return Submit(stream, [=] { std::memcpy(to, from, bytes); });
}

cudaError_t cudaMemsetAsync(void* to, int value, std::size_t bytes, cudaStream_t stream) {
  return Submit(stream, [=] { std::memset(to, value, bytes); });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  return Give(stream, new CUstream_st);
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  const bool is_capturing = stream != nullptr && stream->capture != nullptr;
  return is_capturing ? cudaErrorStreamCaptureUnsupported : cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  return Give(&stream->capture, new CUgraph_st);
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  return Give(graph, std::exchange(stream->capture, nullptr));
}

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t* /*nodes*/, std::size_t* count) {
  return Give(count, graph->nodes.size());
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* instance, cudaGraph_t graph,
                                 unsigned long long /*flags*/) {
  return Give(instance, new CUgraphExec_st{*graph});
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t instance, cudaStream_t stream) {
  return Submit(stream, [=] {
    for (const auto& node : instance->nodes) node();
  });
}

cudaError_t cudaEventCreate(cudaEvent_t* event) { return Give(event, new CUevent_st); }

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return Submit(stream, [=] { event->time = std::chrono::steady_clock::now(); });
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  const std::chrono::duration<float, std::milli> elapsed = end->time - start->time;
  return Give(milliseconds, elapsed.count());
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) { return Destroy(stream); }
cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return Destroy(graph); }
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t instance) { return Destroy(instance); }
cudaError_t cudaEventDestroy(cudaEvent_t event) { return Destroy(event); }
