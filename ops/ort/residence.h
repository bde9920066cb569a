#pragma once

namespace splitv::ort {

// Keeps this library in the process for good. Hosts unload it too early: Java as the options of a
// live session close, and onnxruntime itself while a device may still be running its kernels.
void StayLoaded();

}  // namespace splitv::ort
