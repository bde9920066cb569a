#include "ort/residence.h"

#ifdef _WIN32
#include <windows.h>
#else
#include <dlfcn.h>
#endif

namespace splitv::ort {
namespace {

const int kInThisLibrary = 0;

}  // namespace

// A failure is no error: a program that links this code in has no library to lose.
void StayLoaded() {
#ifdef _WIN32
  HMODULE module = nullptr;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                     reinterpret_cast<LPCWSTR>(&kInThisLibrary), &module);
#else
  if (Dl_info place{}; dladdr(&kInThisLibrary, &place) != 0) {
    dlopen(place.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
  }
#endif
}

}  // namespace splitv::ort
