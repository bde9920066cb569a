// Times every shape of benchmarks/shapes.json against cudaMemcpyAsync, and prints the results as
// tab-separated values. Usage: benchmark [MEGABYTES [CALLS]], by default 512 and 101.

#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstddef>
#include <functional>
#include <iomanip>
#include <iostream>
#include <stdexcept>
#include <string>
#include <vector>

#include "cuda/check.h"
#include "device.h"
#include "device_split.h"
#include "split/cuda/plan.h"
#include "split/cuda/run.h"
#include "split/layout.h"

namespace splitv::cuda {
namespace {

constexpr int kWarmUpCalls = 3;

struct Entry {
  const char* name;
  std::size_t element_bytes;
  Shape shape;
  int axis;
  Sizes head;
  Sizes repeated;
  int repeat;
};

std::vector<Entry> Entries() {
  return {
#include "shapes.inc"
  };
}

std::size_t BytesOf(const Entry& entry) {
  std::size_t bytes = entry.element_bytes;
  for (const std::int64_t length : entry.shape) bytes *= static_cast<std::size_t>(length);
  return bytes;
}

// The first dimension grows by `factor`, and the pieces with it if it is the one that is split.
Case Scaled(const Entry& entry, std::size_t factor) {
  Sizes sizes = entry.head;
  for (int i = 0; i < entry.repeat; ++i) {
    sizes.insert(sizes.end(), entry.repeated.begin(), entry.repeated.end());
  }
  const Layout layout =
      MakeLayout(entry.shape, sizes, entry.axis, static_cast<std::int64_t>(sizes.size()));
  Case scaled{layout.rows * (layout.axis == 0 ? 1 : factor), {}};
  for (const std::int64_t size : layout.sizes) {
    scaled.widths.push_back(static_cast<std::size_t>(size) * layout.inner * entry.element_bytes *
                            (layout.axis == 0 ? factor : 1));
  }
  return scaled;
}

Owned<cudaEvent_t> MakeEvent() {
  cudaEvent_t event = nullptr;
  Check(cudaEventCreate(&event), "creating an event");
  return {event, cudaEventDestroy};
}

// The calls are queued back to back, so the host's time counts only where the device waits for it.
double MedianMicroseconds(const std::function<void()>& call, std::size_t calls,
                          cudaStream_t stream) {
  std::vector<Owned<cudaEvent_t>> marks;
  marks.reserve(calls + 1);
  for (std::size_t i = 0; i <= calls; ++i) marks.push_back(MakeEvent());
  for (int i = 0; i < kWarmUpCalls; ++i) call();
  for (const auto& mark : marks) {
    call();
    Check(cudaEventRecord(mark.get(), stream), "recording an event");
  }
  Check(cudaStreamSynchronize(stream), "the work on the stream");
  std::vector<float> milliseconds(calls);
  for (std::size_t i = 0; i < calls; ++i) {
    Check(cudaEventElapsedTime(&milliseconds[i], marks[i].get(), marks[i + 1].get()), "timing");
  }
  std::sort(milliseconds.begin(), milliseconds.end());
  return 1000.0 * milliseconds[calls / 2];
}

void Measure(const Entry& entry, std::size_t factor, std::size_t calls, cudaStream_t stream) {
  const DeviceSplit device(Scaled(entry, factor), stream);
  const Split& split = device.split();
  const std::size_t bytes = split.rows * split.row_bytes;
  const Buffer target(bytes, 0);
  const auto copy = [&] {
    Check(cudaMemcpyAsync(target.data(), split.input, bytes, cudaMemcpyDeviceToDevice, stream),
          "a copy");
  };
  const double copy_time = MedianMicroseconds(copy, calls, stream);
  const double split_time = MedianMicroseconds([&] { Run(split, stream); }, calls, stream);
  device.Verify();
  std::cout << entry.name << '\t' << factor << '\t' << bytes << '\t'
            << (Plan(split).front().path == Path::kStaged ? "staged" : "gather") << '\t'
            << copy_time << '\t' << split_time << '\t' << copy_time / split_time << '\n'
            << std::flush;
}

std::size_t Argument(const std::vector<std::string>& arguments, std::size_t index,
                     std::size_t usual) {
  if (index >= arguments.size()) return usual;
  const std::string& text = arguments[index];
  const bool digits = text.find_first_not_of("0123456789") == std::string::npos;
  if (text.empty() || text.size() > 6 || !digits || std::stoul(text) == 0) {
    throw std::invalid_argument("MEGABYTES and CALLS are from 1 to 999999, got '" + text + "'");
  }
  return std::stoul(text);
}

void MeasureAll(const std::vector<std::string>& arguments, cudaStream_t stream) {
  const std::size_t scaled_bytes = Argument(arguments, 0, 512) << 20U;
  const std::size_t calls = Argument(arguments, 1, 101);
  std::cout << std::fixed << std::setprecision(2)
            << "shape\tfactor\tbytes\tpath\tcopy_us\tsplit_us\tshare\n";
  for (const Entry& entry : Entries()) {
    Measure(entry, 1, calls, stream);
    if (const std::size_t factor = scaled_bytes / BytesOf(entry); factor > 1) {
      Measure(entry, factor, calls, stream);
    }
  }
}

}  // namespace
}  // namespace splitv::cuda

int main(int argc, char** argv) {
  return splitv::cuda::Main(
      [&](cudaStream_t stream) { splitv::cuda::MeasureAll({argv + 1, argv + argc}, stream); });
}
