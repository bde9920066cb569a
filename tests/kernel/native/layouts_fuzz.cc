// Feeds SplitGather and SplitMatMul hostile attributes, shapes, ids and offsets. They must accept
// what was left sound, and whatever they accept must run within buffers of the exact size, which
// AddressSanitizer watches. Usage: layouts_fuzz [CASES [SEED]]

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <iostream>
#include <stdexcept>

#include "gather/cpu/engine.h"
#include "hostile.h"
#include "matmul/cpu/engine.h"
#include "run_backwards.h"

namespace {

namespace gather = splitv::gather;
namespace matmul = splitv::matmul;
using splitv::Ints;
using splitv::Shape;

// Every tensor's size is drawn so that sound attributes fit it.
constexpr std::int64_t kColumns = 12;

class Fuzzer {
 public:
  explicit Fuzzer(std::uint64_t seed) : random_(seed) {}

  // Returns whether the case ran. Throws std::logic_error if it was judged wrongly.
  bool Try(bool is_gather) {
    spoiled_ = false;
    try {
      is_gather ? Gather() : MatMul();
    } catch (const std::invalid_argument& error) {
      if (!spoiled_)
        throw std::logic_error(std::string("a sound case is refused: ") + error.what());
      return false;
    }
    return true;
  }

 private:
  std::int64_t Between(std::int64_t low, std::int64_t high) {
    return low + static_cast<std::int64_t>(random_() % static_cast<std::uint64_t>(high - low + 1));
  }

  bool Spoils(std::uint64_t one_in) {
    const bool spoils = random_() % one_in == 0;
    spoiled_ |= spoils;
    return spoils;
  }

  // Mostly within the range; otherwise just outside it, or far.
  std::int64_t Number(std::int64_t low, std::int64_t high, std::uint64_t one_in = 40) {
    if (!Spoils(one_in)) return Between(low, high);
    return random_() % 2 == 0 ? Hostile(random_) : Between(low - 2, high + 4);
  }

  Ints List(std::int64_t count, std::int64_t low, std::int64_t high) {
    Ints list(static_cast<std::size_t>(Spoils(100) ? Between(0, 4) : count));
    for (std::int64_t& number : list) number = Number(low, high);
    return list;
  }

  Shape Dimensions(Shape shape) {
    if (Spoils(30)) shape.resize(random_() % 4, 1);
    for (std::int64_t& dim : shape) dim = Spoils(30) ? Between(0, dim + 1) : dim;
    return shape;
  }

  static std::size_t SizeOf(const Shape& shape) {
    std::size_t size = 1;
    for (const std::int64_t dim : shape) size *= static_cast<std::size_t>(dim);
    return size;
  }

  splitv::simd::Isa AnyIsa() { return isas_[random_() % isas_.size()]; }

  template <class Run>
  static void Fill(std::size_t rows, std::size_t width, const Run& run) {
    if (rows == 0) return;
    std::vector<float> output(rows * width, std::nanf(""));
    run(output.data());
    if (std::any_of(output.begin(), output.end(), [](float value) { return std::isnan(value); })) {
      throw std::logic_error("an output was left unwritten");
    }
  }

  gather::Layout GatherLayout() {
    const std::int64_t n = Between(1, 3);
    const std::int64_t bags = Number(0, 2);
    return gather::MakeLayout({Number(0, 1), bags, List(n, 1, 3), List(n, 0, kColumns - 3),
                               List(n, 1, bags == 0 ? 3 : 1), List(n, 0, kColumns - 1),
                               List(n, 0, 4), List(n, 3, 4), List(n, 1, 9), List(n, 0, 9),
                               std::vector<float>(List(n, 0, 0).size(), 1)});
  }

  void Gather() {
    const gather::Layout layout = GatherLayout();
    const auto matrix = [&](std::int64_t rows) {
      return Dimensions(layout.axis == 1 ? Shape{rows, kColumns} : Shape{kColumns, rows});
    };
    const Shape table_shape = Dimensions({40});
    CheckTable(layout, gather::TableType::kInt8, table_shape);
    const std::vector<std::int8_t> table(SizeOf(table_shape));

    const Shape id_shape = matrix(Between(0, 10));
    Ints ids(SizeOf(id_shape));
    for (std::int64_t& id : ids) id = Number(-3, 2, 200);
    std::vector<float> floats(ids.begin(), ids.end());
    for (float& id : floats) id = Spoils(1000) ? std::nanf("") : id;
    gather::Problem problem{};
    problem.ids = random_() % 2 == 0
                      ? ViewIds(layout, ids.data(), gather::IdType::kInt64, id_shape)
                      : ViewIds(layout, floats.data(), gather::IdType::kFloat, id_shape);

    const Shape offset_shape = matrix(Between(1, 4));
    Ints offsets(SizeOf(offset_shape));
    for (std::int64_t& at : offsets) at = Between(0, static_cast<std::int64_t>(problem.ids.rows));
    std::sort(offsets.begin(), offsets.end());
    for (std::int64_t& at : offsets) at = Number(at, at);
    if (layout.bags != gather::Bags::kFixed) {
      problem.offsets = ViewOffsets(layout, offsets.data(), gather::IdType::kInt64, offset_shape);
    }
    problem.table = table.data();
    problem.table_type = gather::TableType::kInt8;
    problem.rows = OutputRows(layout, problem.ids, problem.offsets);
    Fill(problem.rows, layout.width, [&](float* output) {
      problem.output = output;
      const std::size_t limit = random_() % 2 == 0 ? 1 : 1000;
      gather::Engine(layout, AnyIsa(), {limit, limit}).Run(problem, RunBackwards);
    });
  }

  void MatMul() {
    const std::int64_t n = Between(1, 3);
    const matmul::Attributes given{List(n, 0, 3), List(n, 1, kColumns - 3), List(n, 1, 20),
                                   Number(0, 7), 0.5F};
    const matmul::Layout layout = MakeLayout(given);
    Wide needed = 0;
    for (std::size_t i = 0; i < given.widths.size(); ++i)
      needed += Wide{given.depths[i]} * given.widths[i];
    const auto at_most = [](Wide size) {
      return static_cast<std::int64_t>(std::min<Wide>(size, 999));
    };
    const Shape weight_shape = Dimensions({at_most(needed)});
    const Shape bias_shape = Dimensions({Between(0, 1) * at_most(layout.width)});
    const Shape shape = Dimensions({Between(0, 3), Between(1, 4), kColumns});
    CheckWeights(layout, weight_shape);
    const bool biased = CheckBias(layout, bias_shape);
    const std::size_t rows = CheckInput(layout, shape);

    const std::vector<float> weights(SizeOf(weight_shape), 1);
    const std::vector<float> bias(SizeOf(bias_shape), 1);
    const std::vector<float> input(SizeOf(shape), 1);
    const matmul::Parameters parameters{weights.data(), biased ? bias.data() : nullptr};
    Fill(rows, layout.width, [&](float* output) {
      matmul::Engine(layout, parameters, AnyIsa(), 1)
          .Run({input.data(), rows, static_cast<std::size_t>(shape.back()), parameters, output},
               RunBackwards);
    });
  }

  std::mt19937_64 random_;
  std::vector<splitv::simd::Isa> isas_ = splitv::simd::SupportedIsas();
  bool spoiled_ = false;
};

}  // namespace

int main(int argc, char** argv) {
  const std::size_t cases = argc > 1 ? std::strtoull(argv[1], nullptr, 10) : 20000;
  Fuzzer fuzzer(argc > 2 ? std::strtoull(argv[2], nullptr, 10) : 1);
  for (const bool is_gather : {true, false}) {
    std::size_t ran = 0;
    for (std::size_t i = 0; i < cases; ++i) ran += fuzzer.Try(is_gather) ? 1 : 0;
    std::cout << ran << " of " << cases << " cases were valid\n";
    if (ran == 0 || ran == cases) return EXIT_FAILURE;
  }
}
