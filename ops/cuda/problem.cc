#include "cuda/problem.h"

#include <cuda_runtime_api.h>

#include <algorithm>
#include <stdexcept>
#include <string>

#include "cuda/check.h"
#include "cuda/kernels.h"

namespace splitv::cuda {
namespace {

// A runtime works on every driver of its major version; parameters over 4 KB need 12.1.
constexpr int kOldestDriver = std::max(12010, CUDART_VERSION / 1000 * 1000);

std::string Dotted(int tenths) {
  return std::to_string(tenths / 10) + "." + std::to_string(tenths % 10);
}

std::string CudaVersion(int version) {
  return "CUDA " + std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
}

std::string DriverProblem() {
  int version = 0;
  Check(cudaDriverGetVersion(&version), "reading the NVIDIA driver's version");
  if (version == 0) {
    return "no NVIDIA driver was found: install one for " + CudaVersion(kOldestDriver) +
           " or later, or give the container access to the host's";
  }
  if (version < kOldestDriver) {
    return "the NVIDIA driver supports " + CudaVersion(version) +
           ", but the kernel library needs " + CudaVersion(kOldestDriver) + ": update the driver";
  }
  return {};
}

int CapabilityOf(int device) {
  int major = 0;
  int minor = 0;
  const char* step = "reading a CUDA device's compute capability";
  Check(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device), step);
  Check(cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, device), step);
  return (major * 10) + minor;
}

std::string DeviceProblem() {
  int count = 0;
  if (const cudaError_t error = cudaGetDeviceCount(&count); error != cudaErrorNoDevice) {
    Check(error, "the search for a CUDA device");
  }
  if (count == 0) return "no CUDA device is visible: check nvidia-smi and CUDA_VISIBLE_DEVICES";
  int newest = 0;
  for (int device = 0; device < count; ++device) newest = std::max(newest, CapabilityOf(device));
  if (newest < OldestArchitecture()) {
    return "the CUDA device has compute capability " + Dotted(newest) +
           ", but the kernel library was built for " + Dotted(OldestArchitecture()) +
           " and later: reinstall splitv-onnx with an nvcc and a CUDAARCHS that include it "
           "(7.0 is the oldest possible, with CUDA 12)";
  }
  return {};
}

std::string Diagnose() {
  try {
    const std::string driver = DriverProblem();
    return driver.empty() ? DeviceProblem() : driver;
  } catch (const std::runtime_error& error) {
    return std::string(error.what()) + "; check that nvidia-smi works";
  }
}

}  // namespace

const char* Problem() {
  static const std::string problem = Diagnose();
  return problem.empty() ? nullptr : problem.c_str();
}

}  // namespace splitv::cuda
