// Checks every instruction set of this processor against the definition of a split, on buffers
// that are unaligned or touch a page that faults.
// Usage: engine_test [RANDOM_CASES [SEED [RECORD]]], where RECORD is a file for check_record.py.

#include "split/cpu/engine.h"

#include <array>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <fstream>
#include <iostream>
#include <limits>
#include <numeric>
#include <random>
#include <set>
#include <vector>

#include "guarded_buffer.h"
#include "run_backwards.h"
#include "split/cpu/isa.h"
#include "split/cpu/plan.h"

namespace {

namespace cpu = splitv::cpu;
using splitv::simd::Isa;
using Widths = std::vector<std::size_t>;

constexpr std::size_t kNever = std::numeric_limits<std::size_t>::max() / 2;

class Tester {
 public:
  Tester(std::uint64_t seed, const char* record) : random_(seed) {
    if (record != nullptr) record_.open(record, std::ios::binary);
  }

  std::size_t Between(std::size_t low, std::size_t high) {
    return low + (random_() % (high - low + 1));
  }

  void Check(std::size_t rows, const Widths& widths, bool with_gaps = false) {
    const std::size_t row_bytes = std::accumulate(widths.begin(), widths.end(), std::size_t{0});
    const GuardedBuffer input(rows * row_bytes, Slack(), Between(0, 3) != 0);
    for (std::size_t i = 0; i < rows * row_bytes; i += sizeof(std::uint64_t)) {
      const std::uint64_t noise = random_();
      std::memcpy(input.data() + i, &noise, std::min(sizeof(noise), (rows * row_bytes) - i));
    }
    splitv::Split split{input.data(), rows, row_bytes, {}};
    std::deque<GuardedBuffer> outputs;
    std::size_t offset = 0;
    for (const std::size_t width : widths) {
      const bool last_chance = outputs.empty() && offset + width == row_bytes;
      if (!with_gaps || last_chance || Between(0, 3) != 0) {
        outputs.emplace_back(rows * width, Slack(), Between(0, 3) != 0);
        split.pieces.push_back({outputs.back().data(), offset, width});
      }
      offset += width;
    }
    for (const Isa isa : splitv::simd::SupportedIsas()) {
      CheckIsa(isa, split, outputs);
      if (record_.is_open()) Record(isa, split);
    }
    ++cases_;
  }

  // Fails if the cases left a kernel unused.
  void Report() const {
    for (const Isa isa : splitv::simd::SupportedIsas()) {
      for (const cpu::Kernel kernel : AllKernels(cpu::KernelsFor(isa))) {
        if (used_.count(kernel) != 0) continue;
        std::cerr << "a kernel of " << NameOf(isa) << " never ran\n";
        std::exit(EXIT_FAILURE);
      }
      std::cout << NameOf(isa) << ": " << cases_ << " cases passed\n";
    }
  }

 private:
  std::size_t Slack() { return Between(0, 1) == 0 ? 0 : Between(1, 63); }

  static std::set<cpu::Kernel> AllKernels(const cpu::Kernels& kernels) {
    std::set<cpu::Kernel> all;
    for (std::size_t width = 1; width <= cpu::kCacheLine; ++width) all.insert(kernels.move(width));
    if (kernels.lane == 0) return all;
    for (std::size_t pieces = 1; pieces <= cpu::kWindow; ++pieces) {
      for (std::size_t width = 1; width <= cpu::kWidestSlot; ++width)
        all.insert(kernels.transpose(width, pieces));
    }
    for (std::size_t sources = 1; sources <= cpu::kPermuteSources; ++sources) {
      // More equal pieces than sources do not fit in the rows that those sources hold.
      for (std::size_t pieces = 1; pieces <= sources; ++pieces)
        all.insert(kernels.permute(sources, pieces));
    }
    return all;
  }

  void CheckIsa(Isa isa, const splitv::Split& split, const std::deque<GuardedBuffer>& outputs) {
    const cpu::Plan plan(split, cpu::KernelsFor(isa));
    for (const cpu::Step& step : plan.steps()) used_.insert(step.run);
    // The tensor is far within the cache, at its limit, and past it.
    for (const std::size_t cache_bytes : {kNever, split.rows * split.row_bytes, std::size_t{0}}) {
      const std::array<std::size_t, 3> task_sizes{kNever, 1, Between(64, 20000)};
      const cpu::Engine engine{&cpu::KernelsFor(isa), {task_sizes[Between(0, 2)], cache_bytes}};
      for (const splitv::Piece& piece : split.pieces)
        std::memset(piece.data, 0, split.rows * piece.width);
      engine.Run(split, RunBackwards);
      for (std::size_t p = 0; p < outputs.size(); ++p) {
        if (Holds(split, split.pieces[p]) && outputs[p].CanariesAlive()) continue;
        std::cerr << NameOf(isa) << ": case " << cases_ << ", piece " << p << " of width "
                  << split.pieces[p].width << " is wrong; " << split.rows << " rows of "
                  << split.row_bytes << " bytes, tasks of " << engine.limits.task_bytes
                  << ", a cache of " << cache_bytes << '\n';
        std::exit(EXIT_FAILURE);
      }
    }
  }

  void Record(Isa isa, const splitv::Split& split) {
    const auto write = [&](const std::byte* data, std::size_t width) {
      record_.write(reinterpret_cast<const char*>(data),
                    static_cast<std::streamsize>(split.rows * width));
    };
    record_ << NameOf(isa) << ' ' << split.rows << ' ' << split.row_bytes;
    for (const splitv::Piece& piece : split.pieces)
      record_ << ' ' << piece.offset << ' ' << piece.width;
    record_ << '\n';
    write(split.input, split.row_bytes);
    for (const splitv::Piece& piece : split.pieces) write(piece.data, piece.width);
  }

  static bool Holds(const splitv::Split& split, const splitv::Piece& piece) {
    std::vector<std::byte> expected(split.rows * piece.width);
    std::byte* next = expected.data();
    for (std::size_t row = 0; row < split.rows; ++row) {
      const std::byte* source = split.input + (row * split.row_bytes) + piece.offset;
      for (std::size_t i = 0; i < piece.width; ++i) *next++ = source[i];
    }
    return std::memcmp(expected.data(), piece.data, expected.size()) == 0;
  }

  std::mt19937_64 random_;
  std::ofstream record_;
  std::set<cpu::Kernel> used_;
  std::size_t cases_ = 0;
};

void CheckEqualPieces(Tester& tester) {
  for (std::size_t width = 1; width <= 130; ++width) {
    for (std::size_t count = 1; count <= (width <= 16 ? 18 : 3); ++count) {
      tester.Check(tester.Between(65, 300), Widths(count, width));
    }
  }
}

void CheckShortRows(Tester& tester) {
  for (std::size_t width = 1; width <= 9; ++width) {
    for (std::size_t count = 1; count <= 4; ++count) {
      for (std::size_t other = 1; other <= 12; ++other) {
        Widths widths(count, width);
        widths.push_back(other);
        tester.Check(tester.Between(65, 300), widths);
      }
    }
  }
}

void CheckRaggedTails(Tester& tester) {
  for (const Widths& widths :
       {Widths(3, 1), Widths(17, 1), Widths(9, 3), Widths{12, 12, 4}, Widths{2, 6, 40, 70}}) {
    for (std::size_t rows = 1; rows <= 135; ++rows) tester.Check(rows, widths);
  }
}

void CheckPowerOfTwoRows(Tester& tester) {
  for (const std::size_t row_bytes : {512, 1024, 4096}) {
    for (const std::size_t width : {1, 3, 4, 16, 24}) {
      Widths widths(300 / width, width);
      widths.insert(widths.begin() + 5, row_bytes - (widths.size() * width));
      tester.Check(tester.Between(130, 300), widths);
    }
  }
}

void CheckFewLongRows(Tester& tester) {
  for (const std::size_t rows : {1, 2, 5}) {
    tester.Check(rows, {100001, 3, 3, 1023, 1024, 40000, 1});
    tester.Check(rows, {300000});
  }
}

void CheckManyPieces(Tester& tester) {
  tester.Check(150, Widths(300, 4));
  tester.Check(300, Widths(1100, 1));
  tester.Check(40, Widths(50, 100));
}

void CheckManyTiles(Tester& tester) {
  for (const Widths& widths :
       {Widths(3, 1), Widths(2, 5), Widths(7, 3), Widths{4, 1000}, Widths{65, 300}}) {
    tester.Check(200000 / (widths.size() * widths.back()), widths);
  }
}

void CheckRandom(Tester& tester) {
  constexpr std::array<std::size_t, 6> kWidest{2, 4, 8, 20, 80, 2500};
  const std::size_t unit = std::size_t{1} << tester.Between(0, 2);
  const std::size_t widest = kWidest[tester.Between(0, kWidest.size() - 1)];
  Widths widths(tester.Between(1, tester.Between(0, 2) == 0 ? 40 : 6));
  for (std::size_t& width : widths)
    width = unit * tester.Between(1, tester.Between(0, 1) == 0 ? widest : 2);
  const std::size_t row_bytes = std::accumulate(widths.begin(), widths.end(), std::size_t{0});
  tester.Check(tester.Between(1, 8 + (60000 / row_bytes)), widths, tester.Between(0, 3) == 0);
}

}  // namespace

int main(int argc, char** argv) {
  const std::size_t random_cases = argc > 1 ? std::strtoull(argv[1], nullptr, 10) : 1000;
  Tester tester(argc > 2 ? std::strtoull(argv[2], nullptr, 10) : 1, argc > 3 ? argv[3] : nullptr);
  CheckEqualPieces(tester);
  CheckShortRows(tester);
  CheckRaggedTails(tester);
  CheckPowerOfTwoRows(tester);
  CheckFewLongRows(tester);
  CheckManyPieces(tester);
  CheckManyTiles(tester);
  for (std::size_t i = 0; i < random_cases; ++i) CheckRandom(tester);
  tester.Report();
}
