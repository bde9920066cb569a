// Runs the kernels on a device. Usage: device_tests OP-TEST ..., where OP is split, gather or
// matmul, and TEST is variants, random, graph or large.

#include <cuda_runtime_api.h>

#include <cstddef>
#include <functional>
#include <iostream>
#include <random>
#include <set>
#include <stdexcept>
#include <string>
#include <typeindex>
#include <vector>

#include "cuda/check.h"
#include "cuda/kernels.h"
#include "device.h"
#include "device_split.h"
#include "fused_tests.h"
#include "split/cuda/params.h"
#include "split/cuda/plan.h"
#include "split/cuda/run.h"

namespace splitv::cuda {
namespace {

using Widths = std::vector<std::size_t>;

// Five units, in three tables for gathering, one with 64-bit indices, and three for staging, less
// staging with 16-byte units, and with more 8-byte pieces than a staged row holds.
constexpr std::size_t kReachableVariants = (5 * 7) - 3 - 1;

std::string Describe(const Case& shape) {
  std::string text = std::to_string(shape.rows) + " rows, shifts " +
                     std::to_string(shape.input_shift) + " and " +
                     std::to_string(shape.output_shift) + ", widths";
  for (const std::size_t width : shape.widths) text += " " + std::to_string(width);
  return text + (shape.odd_pieces_unwanted ? ", odd pieces unwanted" : "");
}

void Try(const Case& shape, cudaStream_t stream, const std::function<void(DeviceSplit&)>& work) {
  try {
    DeviceSplit device(shape, stream);
    work(device);
    device.Verify();
  } catch (const OutOfMemory&) {
    throw;
  } catch (const std::exception& error) {
    throw std::runtime_error(error.what() + (" (" + Describe(shape) + ")"));
  }
}

void TryRun(const Case& shape, cudaStream_t stream) {
  Try(shape, stream, [&](const DeviceSplit& device) { Run(device.split(), stream); });
}

std::vector<Case> CasesForEveryVariant() {
  std::vector<Case> cases;
  for (std::size_t unit = 1; unit <= kVectorBytes; unit *= 2) {
    for (const std::size_t pieces : {3, 40, 100}) {
      for (const std::size_t first_width : {3 * unit, 601 * unit}) {
        Widths widths(pieces, unit);
        widths[0] = first_width;
        cases.push_back({333, widths});
        cases.push_back({333, widths, 0, unit});
      }
    }
  }
  return cases;
}

// Small inputs reach the 64-bit variants only by force.
void TestVariants(cudaStream_t stream) {
  std::set<std::type_index> seen;
  for (const Case& shape : CasesForEveryVariant()) {
    for (const bool wide_index : {false, true}) {
      Try(shape, stream, [&](const DeviceSplit& device) {
        for (Launch& launch : Plan(device.split())) {
          launch.wide_index = wide_index && launch.path == Path::kGather;
          WithParams(launch, [&](const auto& params) { seen.insert(typeid(params)); });
          Check(Enqueue(launch, stream), "a launch");
        }
      });
    }
  }
  if (seen.size() != kReachableVariants) {
    throw std::runtime_error("the cases reach " + std::to_string(seen.size()) + " variants of " +
                             std::to_string(kReachableVariants));
  }
}

void TestRandom(cudaStream_t stream) {
  std::mt19937 random(4);  // NOLINT(bugprone-random-generator-seed): tests repeat.
  const auto up_to = [&](std::size_t most) { return 1 + (random() % most); };
  const auto one_of = [&](const Widths& values) { return values[random() % values.size()]; };
  for (int i = 0; i < 500; ++i) {
    const std::size_t unit = one_of({1, 2, 4, 8, 16});
    const std::size_t widest = one_of({1, 4, 4, 40, 700});
    Case shape;
    shape.widths.resize(up_to(one_of({3, 8, 8, 64, 64, 1200})));
    for (std::size_t& width : shape.widths) width = unit * up_to(widest);
    const std::size_t rows_in_a_megabyte =
        1 + ((1U << 20U) / (shape.widths.size() * widest * unit));
    shape.rows = up_to(one_of({2, 20, rows_in_a_megabyte, rows_in_a_megabyte}));
    shape.input_shift = one_of({0, 0, 0, unit, 1});
    shape.output_shift = one_of({0, 0, 0, unit, 1});
    shape.odd_pieces_unwanted = up_to(8) == 1;
    TryRun(shape, stream);
  }
}

void TestGraph(cudaStream_t stream) {
  const std::vector<Case> cases = {
      {512, {3072, 3072, 3072}},
      {25200, {8, 8, 4, 320}},
      {100, Widths(512, 12)},
      {100, Widths(1300, 4)},
  };
  for (const Case& shape : cases) {
    Try(shape, stream, [&](DeviceSplit& device) {
      const Owned<cudaGraphExec_t> graph = Capture(
          [&] { Run(device.split(), stream); }, DivideUp(shape.widths.size(), kLargeTable), stream);
      for (int replay = 0; replay < 3; ++replay) {
        device.Refill();
        Check(cudaGraphLaunch(graph.get(), stream), "a replay");
        device.Verify();
      }
    });
  }
}

// One piece has over 2^32 one-byte elements when staged, when gathered, and with 64-bit indices.
// The last case is the largest tile that 32 bits still index.
void TestLarge(cudaStream_t stream) {
  constexpr std::size_t kOne = 1;
  const std::vector<Case> cases = {
      {8'600'001, {1, 501, 3}},
      {1'050'001, {1, 4097, 3}},
      {16, {1, (kOne << 28U) + 1, 3}},
      {16, {(kOne << 27U) - 1, 1}},
  };
  for (const Case& shape : cases) TryRun(shape, stream);
}

void RunTests(const std::vector<std::string>& names, cudaStream_t stream) {
  Tests tests = FusedTests();
  tests.insert({
      {"device", [](cudaStream_t /*stream*/) {}},  // Having a stream is the test.
      {"split-variants", TestVariants},
      {"split-random", TestRandom},
      {"split-graph", TestGraph},
      {"split-large", TestLarge},
  });
  std::string usage = "name one or more of the tests";
  for (const auto& [name, test] : tests) usage += " " + name;
  if (names.empty()) throw std::invalid_argument(usage);
  for (const std::string& name : names) {
    if (tests.count(name) == 0) throw std::invalid_argument(usage);
    try {
      tests.at(name)(stream);
      std::cout << name << ": passed\n" << std::flush;
    } catch (const OutOfMemory& error) {
      if (name.find("large") == std::string::npos) throw;
      std::cout << name << ": SKIPPED, since it needs 9 GB and " << error.what() << '\n';
    }
  }
}

}  // namespace
}  // namespace splitv::cuda

int main(int argc, char** argv) {
  return splitv::cuda::Main(
      [&](cudaStream_t stream) { splitv::cuda::RunTests({argv + 1, argv + argc}, stream); });
}
