// Runs the splits that arrive on standard input, for tests/cuda/test_emulation.py to judge.
//
// A request is a line "rows row_bytes input_shift wide_index pieces", then "offset width shift" for
// each piece, then the input's bytes. The reply is a line of JSON that describes the launches, then
// each output's allocation, which is wiped beforehand.

#include <cstddef>
#include <cstdint>
#include <iostream>
#include <stdexcept>
#include <string>
#include <vector>

#include "cuda/check.h"
#include "cuda/kernels.h"
#include "device.h"
#include "split/cuda/params.h"
#include "split/cuda/plan.h"
#include "split/cuda/run.h"
#include "split/cuda/vector_move.h"

namespace splitv::cuda {
namespace {

template <typename P>
std::uint64_t CountVectorStores(const P& params, const Launch& launch) {
  const std::uint64_t vectors =
      (launch.offsets.back() << launch.tile_shift) / kVectorUnits<typename P::Unit>;
  std::uint64_t stores = 0;
  for (std::uint32_t tile = 0; tile < launch.blocks / launch.blocks_per_tile; ++tile) {
    for (std::uint32_t vector = 0; vector < vectors; ++vector) {
      stores += FindMove(params, TileAt(params, tile), vector).whole ? 1 : 0;
    }
  }
  return stores;
}

void Describe(const Launch& launch) {
  std::cout << R"({"path": ")" << (launch.path == Path::kStaged ? "staged" : "gather")
            << R"(", "unit": )" << launch.unit_bytes << R"(, "tile_rows": )"
            << (1U << launch.tile_shift) << R"(, "blocks": )" << launch.blocks
            << R"(, "shared_bytes": )" << launch.shared_bytes << R"(, "vector_stores": )"
            << WithParams(launch,
                          [&](const auto& params) { return CountVectorStores(params, launch); })
            << '}';
}

void RunAndDescribe(const Split& split, bool wide_index, cudaStream_t stream) {
  const char* separator = "[";
  for (Launch& launch : Plan(split)) {
    launch.wide_index = launch.wide_index || (wide_index && launch.path == Path::kGather);
    Check(Enqueue(launch, stream), "a launch");
    std::cout << separator;
    Describe(launch);
    separator = ", ";
  }
  std::cout << "]\n";
}

bool Serve(cudaStream_t stream) {
  Split split{};
  std::size_t input_shift = 0;
  bool wide_index = false;
  std::size_t count = 0;
  if (!(std::cin >> split.rows >> split.row_bytes >> input_shift >> wide_index >> count)) {
    return false;
  }
  split.pieces.resize(count);
  std::vector<Buffer> outputs;
  std::vector<std::string> replies;
  for (Piece& piece : split.pieces) {
    std::size_t shift = 0;
    std::cin >> piece.offset >> piece.width >> shift;
    const Buffer& output = outputs.emplace_back(split.rows * piece.width, shift);
    const std::string& wiped = replies.emplace_back(shift + (split.rows * piece.width), '\xA5');
    Upload(output.allocation(), wiped.data(), wiped.size(), stream);
    piece.data = output.data();
  }
  std::string bytes(split.rows * split.row_bytes, '\0');
  if (!std::cin.ignore().read(bytes.data(), static_cast<std::streamsize>(bytes.size()))) {
    throw std::runtime_error("the request is cut short");
  }
  const Buffer input(bytes.size(), input_shift);
  Upload(input.data(), bytes.data(), bytes.size(), stream);
  split.input = input.data();

  RunAndDescribe(split, wide_index, stream);
  for (std::size_t i = 0; i < count; ++i) {
    Download(replies[i].data(), outputs[i].allocation(), replies[i].size(), stream);
    std::cout << replies[i];
  }
  return static_cast<bool>(std::cout.flush());
}

}  // namespace
}  // namespace splitv::cuda

int main() {
  return splitv::cuda::Main([](cudaStream_t stream) {
    while (splitv::cuda::Serve(stream)) {
    }
  });
}
