// Checks SplitGather and SplitMatMul against numpy on every instruction set of this processor, on
// buffers that touch a page that faults. Usage: fused_test CASES [SLACK], where CASES is a file
// from fused_cases.py, and SLACK is the bytes to leave before that page.

#include <cmath>
#include <cstdlib>
#include <deque>
#include <fstream>
#include <iostream>
#include <limits>

#include "gather/cpu/engine.h"
#include "guarded_buffer.h"
#include "matmul/cpu/engine.h"
#include "run_backwards.h"

namespace {

namespace gather = splitv::gather;
namespace matmul = splitv::matmul;
using splitv::Ints;
using splitv::simd::Isa;
using Floats = std::vector<float>;

constexpr std::size_t kNever = std::numeric_limits<std::size_t>::max() / 2;

class Case {
 public:
  Case(std::istream& file, std::size_t number, std::size_t slack)
      : file_(file), number_(number), slack_(slack) {}

  template <class T>
  std::vector<T> List() {
    std::vector<T> list(Size() / sizeof(T));
    file_.read(reinterpret_cast<char*>(list.data()),
               static_cast<std::streamsize>(list.size() * sizeof(T)));
    return list;
  }

  Ints Integers() { return List<std::int64_t>(); }

  // Null if it is empty.
  template <class T = float>
  const T* Tensor() {
    const std::size_t size = Size();
    auto* const data = reinterpret_cast<char*>(Guarded(size).data());
    file_.read(data, static_cast<std::streamsize>(size));
    return size == 0 ? nullptr : reinterpret_cast<const T*>(static_cast<void*>(data));
  }

  // Reads the result, and compares it with what `run(isa, small_limits, output)` writes.
  template <class Run>
  void Check(float tolerance, const Run& run) {
    const Floats expected = List<float>();
    const GuardedBuffer& buffer = Guarded(expected.size() * sizeof(float));
    auto* const output = reinterpret_cast<float*>(buffer.data());
    const auto is_close = [&](float wanted, float actual) {
      return std::fabs(actual - wanted) <= tolerance * (1 + std::fabs(wanted));
    };
    for (const Isa isa : splitv::simd::SupportedIsas()) {
      for (const bool small_limits : {false, true}) {
        std::fill_n(output, expected.size(), std::nanf(""));
        run(isa, small_limits, output);
        if (std::equal(expected.begin(), expected.end(), output, is_close) &&
            buffer.CanariesAlive())
          continue;
        std::cerr << NameOf(isa) << ": case " << number_ << " differs from numpy\n";
        std::exit(EXIT_FAILURE);
      }
    }
  }

 private:
  std::size_t Size() {
    std::size_t size = 0;
    file_.read(reinterpret_cast<char*>(&size), sizeof(size));
    return size;
  }

  const GuardedBuffer& Guarded(std::size_t size) {
    return buffers_.emplace_back(size, slack_, slack_ != 0 || number_ % 3 != 0);
  }

  std::istream& file_;
  std::size_t number_;
  std::size_t slack_;
  std::deque<GuardedBuffer> buffers_;
};

void CheckGather(const Ints& head, Case& c) {
  const gather::Layout layout =
      gather::MakeLayout({head[1], head[2], c.Integers(), c.Integers(), c.Integers(), c.Integers(),
                          c.Integers(), c.Integers(), c.Integers(), c.Integers(), c.List<float>()});
  const auto read = [&](const auto view) {
    const Ints type = c.Integers();
    return view(layout, c.Tensor<void>(), static_cast<gather::IdType>(type[0]), {type[1], type[2]});
  };
  gather::Problem problem{};
  problem.table = c.Tensor<void>();
  problem.table_type = static_cast<gather::TableType>(head[3]);
  problem.ids = read(gather::ViewIds);
  problem.offsets = read(gather::ViewOffsets);
  problem.rows = OutputRows(layout, problem.ids, problem.offsets);
  const auto is_lookup = [](const gather::Field& field) { return field.length == 1; };
  const bool is_exact = layout.bags == gather::Bags::kFixed &&
                        std::all_of(layout.fields.begin(), layout.fields.end(), is_lookup);
  c.Check(is_exact ? 0 : 1e-5F, [&](Isa isa, bool small_limits, float* output) {
    problem.output = output;
    const std::size_t limit = small_limits ? 1 : kNever;
    gather::Engine(layout, isa, {limit, limit}).Run(problem, RunBackwards);
  });
}

void CheckMatMul(const Ints& head, Case& c) {
  const matmul::Layout layout =
      matmul::MakeLayout({c.Integers(), c.Integers(), c.Integers(), head[1], c.List<float>()[0]});
  const matmul::Parameters parameters{c.Tensor(), c.Tensor()};
  const float* const input = c.Tensor();
  const std::size_t rows = CheckInput(layout, {head[2], head[3]});
  c.Check(1e-5F, [&](Isa isa, bool small_limits, float* output) {
    matmul::Engine(layout, parameters, isa, small_limits ? 1 : kNever)
        .Run({input, rows, static_cast<std::size_t>(head[3]), parameters, output}, RunBackwards);
  });
}

}  // namespace

int main(int argc, char** argv) {
  std::ifstream file(argc > 1 ? argv[1] : "", std::ios::binary);
  std::size_t count = 0;
  for (; file.peek() != EOF; ++count) {
    Case next(file, count, argc > 2 ? std::strtoull(argv[2], nullptr, 10) : 0);
    const Ints head = next.Integers();
    (head[0] == 0 ? CheckGather : CheckMatMul)(head, next);
  }
  for (const Isa isa : splitv::simd::SupportedIsas()) {
    std::cout << NameOf(isa) << ": " << count << " fused cases match numpy\n";
  }
  return count == 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
