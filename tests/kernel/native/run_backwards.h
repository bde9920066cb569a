#pragma once

#include <cstddef>

// Backwards, a task that writes into the rows of the next one destroys them for good.
inline void RunBackwards(void (*run)(void*, std::size_t), std::size_t tasks, void* state) {
  while (tasks > 0) run(state, --tasks);
}
