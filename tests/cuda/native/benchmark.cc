// Times the kernels against a cudaMemcpyAsync of their output, and prints tab-separated values.
// Usage: benchmark split|fused [MEGABYTES [CALLS]], by default 512 and 101.
//
// `split` takes every shape of benchmarks/shapes.json. `fused` takes SplitGather and SplitMatMul.

#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstddef>
#include <functional>
#include <iomanip>
#include <iostream>
#include <set>
#include <stdexcept>
#include <string>
#include <vector>

#include "cuda/check.h"
#include "device.h"
#include "device_gather.h"
#include "device_matmul.h"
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

double CopyMicroseconds(const void* source, std::size_t bytes, std::size_t calls,
                        cudaStream_t stream) {
  const Buffer target(bytes, 0);
  const auto copy = [&] {
    Check(cudaMemcpyAsync(target.data(), source, bytes, cudaMemcpyDeviceToDevice, stream),
          "a copy");
  };
  return MedianMicroseconds(copy, calls, stream);
}

void Measure(const Entry& entry, std::size_t factor, std::size_t calls, cudaStream_t stream) {
  const DeviceSplit device(Scaled(entry, factor), stream);
  const Split& split = device.split();
  const std::size_t bytes = split.rows * split.row_bytes;
  const double copy_time = CopyMicroseconds(split.input, bytes, calls, stream);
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

void MeasureSplits(std::size_t scaled_bytes, std::size_t calls, cudaStream_t stream) {
  std::cout << "shape\tfactor\tbytes\tpath\tcopy_us\tsplit_us\tshare\n";
  for (const Entry& entry : Entries()) {
    Measure(entry, 1, calls, stream);
    if (const std::size_t factor = scaled_bytes / BytesOf(entry); factor > 1) {
      Measure(entry, factor, calls, stream);
    }
  }
}

// At three usual batches, and at one whose output has `most_bytes`.
template <typename Device, typename Case>
void MeasureBatches(const char* name, Case shape, std::size_t most_bytes, std::size_t calls,
                    cudaStream_t stream) {
  constexpr std::size_t kCheckedRows = 16;
  const std::size_t row_bytes = TotalWidth(shape.widths) * sizeof(float);
  for (const std::size_t rows : std::set<std::size_t>{1, 64, 1024, most_bytes / row_bytes}) {
    const std::size_t bytes = rows * row_bytes;
    if (rows == 0 || bytes > most_bytes) continue;
    shape.rows = rows;
    const Device device(shape, stream);
    const double time =
        MedianMicroseconds([&] { Run(device.layout(), device.problem(), stream); }, calls, stream);
    device.Verify(DivideUp(rows, kCheckedRows));
    const double copy_time = CopyMicroseconds(device.problem().output, bytes, calls, stream);
    std::cout << name << '\t' << rows << '\t' << bytes << '\t'
              << Plan(device.layout(), device.problem()).front().unit << '\t' << copy_time << '\t'
              << time << '\t' << copy_time / time << '\n'
              << std::flush;
  }
}

// The host makes up every element, so tables and outputs get a quarter of the bytes each.
void MeasureFused(std::size_t scaled_bytes, std::size_t calls, cudaStream_t stream) {
  using gather::Bags;
  using gather::IdType;
  using gather::TableType;
  const std::size_t bytes = scaled_bytes / 4;
  const auto look_up = [&](const char* name, GatherCase shape) {
    const std::size_t row_bytes = TotalWidth(shape.widths) * sizeof(float);
    shape.table_rows = static_cast<std::int64_t>(DivideUp(bytes, row_bytes));
    MeasureBatches<DeviceGather>(name, shape, bytes, calls, stream);
  };
  const auto multiply = [&](const char* name, std::size_t layers, std::int64_t depth,
                            std::int64_t width) {
    const MatMulCase shape{1, Ints(layers, width), Ints(layers, depth), matmul::Activation::kRelu};
    MeasureBatches<DeviceMatMul>(name, shape, bytes, calls, stream);
  };
  GatherCase with_dense{1, Ints(26, 16), TableType::kFloat, IdType::kFloat};
  with_dense.widths.push_back(13);
  with_dense.last_is_dense = true;
  const Ints wide(26, 64);

  std::cout << "case\tbatch\tbytes\tunit\tcopy_us\tkernel_us\tshare\n";
  look_up("gather-26x16", {1, Ints(26, 16)});
  look_up("gather-26x16-dense-13", with_dense);
  look_up("gather-300x8", {1, Ints(300, 8)});
  look_up("gather-26x64", {1, wide});
  look_up("gather-26x64-float16", {1, wide, TableType::kFloat16});
  look_up("gather-26x64-int8", {1, wide, TableType::kInt8});
  look_up("gather-26x64-bags-20",
          {1, wide, TableType::kFloat, IdType::kInt64, Bags::kOffsets, 20, 1, 0});
  multiply("matmul-100x1x16", 100, 1, 16);
  multiply("matmul-26x16x16", 26, 16, 16);
  multiply("matmul-30x7x5", 30, 7, 5);
  multiply("matmul-8x64x64", 8, 64, 64);
}

void MeasureAll(const std::vector<std::string>& arguments, cudaStream_t stream) {
  if (arguments.empty() || (arguments[0] != "split" && arguments[0] != "fused")) {
    throw std::invalid_argument("the first argument is split or fused");
  }
  const std::size_t scaled_bytes = Argument(arguments, 1, 512) << 20U;
  const std::size_t calls = Argument(arguments, 2, 101);
  std::cout << std::fixed << std::setprecision(2);
  (arguments[0] == "split" ? MeasureSplits : MeasureFused)(scaled_bytes, calls, stream);
}

}  // namespace
}  // namespace splitv::cuda

int main(int argc, char** argv) {
  return splitv::cuda::Main(
      [&](cudaStream_t stream) { splitv::cuda::MeasureAll({argv + 1, argv + argc}, stream); });
}
