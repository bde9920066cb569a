#include <string.h>

// Below this, one thread is faster than several.
enum { kLeastShare = 64 * 1024 };

void threaded_memcpy(char* to, const char* from, size_t size, int threads) {
  if (size / kLeastShare < (size_t)threads) threads = (int)(size / kLeastShare);
  if (threads <= 1) {
    memcpy(to, from, size);
    return;
  }
  const size_t share = size / threads / 64 * 64;
#pragma omp parallel for num_threads(threads)
  for (int i = 0; i < threads; ++i) {
    memcpy(to + i * share, from + i * share, i + 1 < threads ? share : size - i * share);
  }
}
