// Memory that notices an access beside it, with or without a sanitizer.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <new>

// Lies between two pages that fault, `slack` bytes from one of them. Other bytes hold a canary.
class GuardedBuffer {
 public:
  GuardedBuffer(std::size_t size, std::size_t slack, bool at_end)
      : size_(size), usable_((size + slack + Page() - 1) / Page() * Page()) {
    void* mapping =
        mmap(nullptr, usable_ + (2 * Page()), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED) throw std::bad_alloc();
    start_ = static_cast<std::byte*>(mapping) + Page();
    // qemu refuses a length of zero.
    if (usable_ != 0 && mprotect(start_, usable_, PROT_READ | PROT_WRITE) != 0)
      throw std::bad_alloc();
    std::fill_n(start_, usable_, kCanary);
    data_ = start_ + (at_end ? usable_ - size - slack : slack);
  }
  GuardedBuffer(const GuardedBuffer&) = delete;
  GuardedBuffer& operator=(const GuardedBuffer&) = delete;
  ~GuardedBuffer() { munmap(start_ - Page(), usable_ + (2 * Page())); }

  [[nodiscard]] std::byte* data() const { return data_; }

  [[nodiscard]] bool CanariesAlive() const {
    const auto alive = [](std::byte value) { return value == kCanary; };
    return std::all_of(data_ - std::min(kWatched, data_ - start_), data_, alive) &&
           std::all_of(data_ + size_,
                       data_ + size_ +
                           std::min(kWatched,
                                    start_ + usable_ - data_ - static_cast<std::ptrdiff_t>(size_)),
                       alive);
  }

 private:
  static constexpr std::byte kCanary{0xA5};
  static constexpr std::ptrdiff_t kWatched = 256;
  static std::size_t Page() { return static_cast<std::size_t>(sysconf(_SC_PAGESIZE)); }

  std::size_t size_;
  std::size_t usable_;
  std::byte* start_;
  std::byte* data_;
};
