// Learns whether a session has other threads, which onnxruntime does not say.
#pragma once

#include <atomic>
#include <cstddef>
#include <thread>

#include "simd/tasks.h"

namespace splitv::cpu {

// Concurrent runs may miscount, which costs only time.
class Solitude {
 public:
  // Tells whether to work alone. Now and then it says no, to give other threads another chance.
  bool Expected() {
    const unsigned runs = lone_runs_.fetch_add(1, std::memory_order_relaxed);
    return runs >= kRunsToLearn && runs % kRunsBetweenChances != 0;
  }

  // Shares out the tasks, and notes whether another thread took one.
  template <class Body>
  void Offer(const simd::ParallelFor& parallel_for, std::size_t tasks, const Body& body) {
    const std::thread::id caller = std::this_thread::get_id();
    std::atomic<bool> helped{false};
    simd::ForEachRange(parallel_for, tasks, 1, [&](simd::Range task) {
      if (std::this_thread::get_id() != caller) helped.store(true, std::memory_order_relaxed);
      body(task.first);
    });
    if (helped.load(std::memory_order_relaxed)) lone_runs_.store(0, std::memory_order_relaxed);
  }

 private:
  static constexpr unsigned kRunsToLearn = 4;
  static constexpr unsigned kRunsBetweenChances = 32;

  std::atomic<unsigned> lone_runs_{0};
};

}  // namespace splitv::cpu
