#include "fused_tests.h"

#include <cstddef>
#include <cstdint>
#include <functional>
#include <random>
#include <set>
#include <stdexcept>
#include <tuple>
#include <vector>

#include "cuda/check.h"
#include "cuda/kernels.h"
#include "device_gather.h"
#include "device_matmul.h"

namespace splitv::cuda {
namespace {

using gather::Bags;
using gather::IdType;
using gather::TableType;

// The cases are seeded, so a number names one.
template <typename Device, typename Case>
void TryEach(const std::vector<Case>& cases, cudaStream_t stream,
             const std::function<void(Device&)>& work) {
  for (std::size_t i = 0; i < cases.size(); ++i) {
    try {
      Device device(cases[i], stream);
      work(device);
      device.Verify();
    } catch (const OutOfMemory&) {
      throw;
    } catch (const std::exception& error) {
      throw std::runtime_error(error.what() + (" (case " + std::to_string(i) + ": ") +
                               std::to_string(cases[i].rows) + " rows, " +
                               std::to_string(cases[i].widths.size()) + " pieces)");
    }
  }
}

template <typename Device, typename Case>
void RunEach(const std::vector<Case>& cases, cudaStream_t stream) {
  TryEach<Device>(cases, stream,
                  [&](const Device& device) { Run(device.layout(), device.problem(), stream); });
}

// With the unit and the table of pieces, this names a launch's kernel.
std::size_t InputOf(const LookUpArguments& arguments) {
  return ElementBytes(arguments.problem.table_type);
}

std::size_t InputOf(const MultiplyArguments& arguments) { return arguments.input_unit; }

// Small inputs give a thread several rounds of rows only by force.
template <typename Device, typename Case>
void RunVariants(const std::vector<Case>& cases, std::size_t variants, cudaStream_t stream) {
  std::set<std::tuple<std::size_t, std::uint32_t, bool>> seen;
  TryEach<Device>(cases, stream, [&](const Device& device) {
    for (auto& launch : Plan(device.layout(), device.problem())) {
      launch.sweep.row_step = 2;
      seen.emplace(InputOf(launch.arguments), launch.unit, launch.sweep.pieces <= kFewPieces);
      Check(Enqueue(launch, stream), "a launch");
    }
  });
  if (seen.size() != variants) {
    throw std::runtime_error("the cases reach " + std::to_string(seen.size()) + " variants of " +
                             std::to_string(variants));
  }
}

template <typename Device, typename Case>
void ReplayEach(const std::vector<Case>& cases, cudaStream_t stream) {
  TryEach<Device>(cases, stream, [&](Device& device) {
    const auto graph = Capture([&] { Run(device.layout(), device.problem(), stream); },
                               Plan(device.layout(), device.problem()).size(), stream);
    for (int replay = 0; replay < 3; ++replay) {
      device.Refill();
      Check(cudaGraphLaunch(graph.get(), stream), "a replay");
      device.Verify();
    }
  });
}

class Dice {
 public:
  std::int64_t Below(std::int64_t count) { return static_cast<std::int64_t>(random_() % count); }
  std::int64_t OneOf(const Ints& values) { return values[random_() % values.size()]; }

  Ints Lengths(std::size_t count) {
    const std::int64_t unit = OneOf({1, 4});
    const std::int64_t most = OneOf({1, 4, 12});
    Ints lengths(count);
    for (std::int64_t& length : lengths) length = unit * (1 + Below(most));
    return lengths;
  }

  // The first few cases have rows enough for each thread to take several.
  template <typename Case>
  Case Start(std::size_t number) {
    Case shape;
    shape.widths = number < 4 ? Ints(70, 4) : Lengths(1 + Below(OneOf({3, 3, 30, 30, 700})));
    shape.rows = number < 4 ? 2501 * (number + 1) : 1 + Below(OneOf({2, 20}));
    shape.output_shift = OneOf({0, 0, 0, 1});
    return shape;
  }

 private:
  std::mt19937 random_{5};  // NOLINT(bugprone-random-generator-seed): tests repeat.
};

void TestGatherVariants(cudaStream_t stream) {
  std::vector<GatherCase> cases;
  for (const auto table :
       {TableType::kFloat, TableType::kFloat16, TableType::kUint8, TableType::kInt8}) {
    for (const Ints& widths : {Ints{3, 1, 6}, Ints{4, 12, 8}, Ints(65, 1), Ints(65, 4)}) {
      for (const auto ids : {IdType::kInt32, IdType::kInt64, IdType::kFloat}) {
        cases.emplace_back(GatherCase{11, widths, table, ids}).last_is_dense = true;
        cases.emplace_back(GatherCase{11, widths, table, ids, Bags::kFixed, 5}).faulty = true;
        cases.emplace_back(GatherCase{11, widths, table, ids, Bags::kOffsets, 3}).faulty = true;
      }
    }
  }
  RunVariants<DeviceGather>(cases, 12, stream);
}

void TestGatherRandom(cudaStream_t stream) {
  Dice dice;
  std::vector<GatherCase> cases;
  while (cases.size() < 200) {
    GatherCase& shape = cases.emplace_back(dice.Start<GatherCase>(cases.size()));
    shape.table_type = static_cast<TableType>(dice.Below(4));
    shape.id_type = static_cast<IdType>(dice.Below(3));
    shape.table_rows = dice.OneOf({1, 7, 50});
    shape.axis = dice.Below(2);
    if (shape.rows > 1000) continue;
    shape.bags = static_cast<Bags>(dice.OneOf({0, 0, 1, 2}));
    shape.length = dice.OneOf({1, 1, 2, 4, 9});
    shape.faulty = dice.Below(2) == 0;
    shape.last_is_dense = shape.bags == Bags::kFixed && !shape.faulty && shape.widths.size() > 1;
  }
  RunEach<DeviceGather>(cases, stream);
}

void TestGatherGraph(cudaStream_t stream) {
  ReplayEach<DeviceGather, GatherCase>(
      {{64, Ints(26, 16)},
       {9, Ints(kManyPieces, 4), TableType::kInt8, IdType::kFloat},
       {9, Ints(kManyPieces + 1, 3), TableType::kFloat16, IdType::kInt32, Bags::kOffsetsAndEnd, 3}},
      stream);
}

// A table of over 2^32 rows, and one of over 2^31 floats. The second field starts beyond it.
void TestGatherLarge(cudaStream_t stream) {
  std::vector<GatherCase> cases{{50, {1, 3}, TableType::kUint8}, {50, {8, 4}}};
  cases[0].unused_rows = (std::int64_t{1} << 32U) + 5;
  cases[1].unused_rows = (std::int64_t{1} << 28U) + 5;
  RunEach<DeviceGather>(cases, stream);
}

void TestMatMulVariants(cudaStream_t stream) {
  std::vector<MatMulCase> cases;
  for (const Ints& widths : {Ints{3, 1, 6}, Ints{4, 12, 8}, Ints(65, 1), Ints(65, 4)}) {
    for (const std::int64_t depth : {3, 8}) {
      for (int activation = 0; activation < 8; ++activation) {
        cases.push_back({11, widths, Ints(widths.size(), depth),
                         static_cast<matmul::Activation>(activation), activation % 3 != 0});
      }
    }
  }
  RunVariants<DeviceMatMul>(cases, 8, stream);
}

void TestMatMulRandom(cudaStream_t stream) {
  Dice dice;
  std::vector<MatMulCase> cases;
  while (cases.size() < 200) {
    MatMulCase& shape = cases.emplace_back(dice.Start<MatMulCase>(cases.size()));
    shape.depths = shape.rows > 1000 ? Ints(shape.widths.size(), dice.OneOf({1, 4}))
                                     : dice.Lengths(shape.widths.size());
    shape.activation = static_cast<matmul::Activation>(dice.Below(8));
    shape.biased = dice.Below(3) != 0;
  }
  RunEach<DeviceMatMul>(cases, stream);
}

void TestMatMulGraph(cudaStream_t stream) {
  ReplayEach<DeviceMatMul, MatMulCase>(
      {{64, Ints(8, 16), Ints(8, 16)},
       {9, Ints(kManyPieces + 1, 3), Ints(kManyPieces + 1, 2), matmul::Activation::kGelu}},
      stream);
}

// The last row starts beyond 2^31 floats.
void TestMatMulLarge(cudaStream_t stream) {
  MatMulCase shape{5, {4, 8}, {8, 4}};
  shape.unused_columns = std::size_t{1} << 29U;
  RunEach<DeviceMatMul, MatMulCase>({shape}, stream);
}

}  // namespace

Tests FusedTests() {
  return {
      {"gather-variants", TestGatherVariants}, {"gather-random", TestGatherRandom},
      {"gather-graph", TestGatherGraph},       {"gather-large", TestGatherLarge},
      {"matmul-variants", TestMatMulVariants}, {"matmul-random", TestMatMulRandom},
      {"matmul-graph", TestMatMulGraph},       {"matmul-large", TestMatMulLarge},
  };
}

}  // namespace splitv::cuda
