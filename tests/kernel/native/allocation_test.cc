// The engine allocates the same for a large tensor as for a small one with the same pieces.

#include <cstdlib>
#include <iostream>
#include <new>
#include <vector>

#include "split/cpu/engine.h"
#include "split/cpu/isa.h"

namespace {

std::size_t allocated = 0;

std::size_t AllocatedFor(const splitv::cpu::Engine& engine, std::size_t rows,
                         std::size_t last_width) {
  const std::vector<std::size_t> widths{1, 1, 4, 4, 20, 100, last_width};
  const std::size_t row_bytes = 130 + last_width;
  const std::vector<std::byte> input(rows * row_bytes);
  std::vector<std::byte> outputs(input.size());
  splitv::Split split{input.data(), rows, 0, {}};
  for (const std::size_t width : widths) {
    split.pieces.push_back({outputs.data() + (rows * split.row_bytes), split.row_bytes, width});
    split.row_bytes += width;
  }
  const std::size_t before = allocated;
  engine.Run(split, [](void (*run)(void*, std::size_t), std::size_t tasks, void* state) {
    for (std::size_t task = 0; task < tasks; ++task) run(state, task);
  });
  return allocated - before;
}

}  // namespace

void* operator new(std::size_t size) {
  allocated += size;
  if (void* memory = std::malloc(size)) return memory;
  throw std::bad_alloc();
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*size*/) noexcept { std::free(memory); }

int main() {
  for (const splitv::simd::Isa isa : splitv::simd::SupportedIsas()) {
    const auto engine = splitv::cpu::Engine::Tuned(splitv::cpu::KernelsFor(isa));
    const std::size_t small = AllocatedFor(engine, 20, 200);
    const std::size_t tall = AllocatedFor(engine, 60000, 200);
    const std::size_t wide = AllocatedFor(engine, 20, 1000000);
    std::cout << NameOf(isa) << ": " << small << ", " << tall << " and " << wide << " bytes\n";
    if (small == 0 || tall != small || wide != small) return EXIT_FAILURE;
  }
}
