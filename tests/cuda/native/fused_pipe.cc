// Runs the fused ops that arrive on standard input, for tests/cuda/test_fused_emulation.py to
// judge.
//
// A request is a line "op output_shift row_step units", then the node's attributes and inputs. Each
// is a line "type shift bytes rank dimensions...", then its bytes. A row_step or units other than 0
// replaces the plan's. The reply is a line of JSON that describes the launches, then the output's
// allocation, which is wiped beforehand.

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <iostream>
#include <stdexcept>
#include <string>
#include <vector>

#include "cuda/check.h"
#include "cuda/kernels.h"
#include "device.h"

namespace splitv::cuda {
namespace {

struct Request {
  std::size_t output_shift = 0;
  std::uint32_t row_step = 0;
  std::uint32_t units = 0;
  cudaStream_t stream = nullptr;
};

struct Array {
  int type = 0;  // an IdType or a TableType
  std::size_t shift = 0;
  Shape shape;
  std::string bytes;
};

Array ReadArray() {
  Array array;
  std::size_t bytes = 0;
  std::size_t rank = 0;
  std::cin >> array.type >> array.shift >> bytes >> rank;
  array.shape.resize(rank);
  for (std::int64_t& length : array.shape) std::cin >> length;
  array.bytes.resize(bytes);
  if (!std::cin.ignore().read(array.bytes.data(), static_cast<std::streamsize>(bytes))) {
    throw std::runtime_error("the request is cut short");
  }
  return array;
}

template <typename T = std::int64_t>
std::vector<T> ReadList() {
  const Array array = ReadArray();
  std::vector<T> values(array.bytes.size() / sizeof(T));
  std::memcpy(values.data(), array.bytes.data(), array.bytes.size());
  return values;
}

// The next array, in an allocation that ends where it ends.
struct Input : Array {
  explicit Input(cudaStream_t stream) : Array(ReadArray()), buffer(bytes.size(), shift) {
    Upload(buffer.data(), bytes.data(), bytes.size(), stream);
  }

  [[nodiscard]] const float* floats() const {
    return reinterpret_cast<const float*>(buffer.data());
  }

  Buffer buffer;
};

template <typename Layout, typename Problem>
void RunAndReply(const Request& request, const Layout& layout, Problem problem) {
  const std::size_t bytes = problem.rows * layout.width * sizeof(float);
  const Buffer output(bytes, request.output_shift);
  std::string reply(request.output_shift + bytes, '\xA5');
  Upload(output.allocation(), reply.data(), reply.size(), request.stream);
  problem.output = reinterpret_cast<float*>(output.data());
  std::cout << R"({"rows": )" << problem.rows << R"(, "bytes": )" << reply.size();
  const char* separator = R"(, "launches": [)";
  for (auto& launch : Plan(layout, problem)) {
    std::cout << separator << R"({"unit": )" << launch.unit << R"(, "row_step": )"
              << launch.sweep.row_step << '}';
    separator = ", ";
    if (request.row_step != 0) launch.sweep.row_step = request.row_step;
    if (request.units != 0) launch.sweep.units = request.units;
    Check(Enqueue(launch, request.stream), "a launch");
  }
  Download(reply.data(), output.allocation(), reply.size(), request.stream);
  std::cout << "]}\n" << reply << std::flush;
}

// A braced list is evaluated from left to right.
void ServeGather(const Request& request) {
  const gather::Layout layout = gather::MakeLayout(
      {ReadList()[0], ReadList()[0], ReadList(), ReadList(), ReadList(), ReadList(), ReadList(),
       ReadList(), ReadList(), ReadList(), ReadList<float>()});
  const Input ids(request.stream);
  const Input table(request.stream);
  const Input offsets(request.stream);
  gather::Problem problem{};
  problem.ids =
      ViewIds(layout, ids.buffer.data(), static_cast<gather::IdType>(ids.type), ids.shape);
  if (layout.bags != gather::Bags::kFixed) {
    problem.offsets = ViewOffsets(layout, offsets.buffer.data(),
                                  static_cast<gather::IdType>(offsets.type), offsets.shape);
  }
  problem.table = table.buffer.data();
  problem.table_type = static_cast<gather::TableType>(table.type);
  CheckTable(layout, problem.table_type, table.shape);
  problem.rows = OutputRows(layout, problem.ids, problem.offsets);
  RunAndReply(request, layout, problem);
}

void ServeMatMul(const Request& request) {
  const matmul::Layout layout =
      matmul::MakeLayout({ReadList(), ReadList(), ReadList(), ReadList()[0], ReadList<float>()[0]});
  const Input input(request.stream);
  const Input weights(request.stream);
  const Input bias(request.stream);
  CheckWeights(layout, weights.shape);
  RunAndReply(
      request, layout,
      matmul::Problem{input.floats(),
                      CheckInput(layout, input.shape),
                      static_cast<std::size_t>(input.shape.back()),
                      {weights.floats(), CheckBias(layout, bias.shape) ? bias.floats() : nullptr},
                      nullptr});
}

void Serve(cudaStream_t stream) {
  std::string op;
  Request request;
  request.stream = stream;
  while (std::cin >> op >> request.output_shift >> request.row_step >> request.units) {
    (op == "SplitGather" ? ServeGather : ServeMatMul)(request);
  }
}

}  // namespace
}  // namespace splitv::cuda

int main() { return splitv::cuda::Main(splitv::cuda::Serve); }
