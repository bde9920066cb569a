// Runs a model on the SplitV kernel from C++. Usage: host LIBRARY MODEL ROWS COLUMNS
// The model takes one float32 matrix, which is filled with 0, 1, 2 and so on.

#include <onnxruntime_cxx_api.h>

#include <array>
#include <cstdint>
#include <cstdlib>
#include <exception>
#include <filesystem>
#include <iostream>
#include <numeric>
#include <string>

namespace {

Ort::Session Load(const Ort::Env& env, const std::filesystem::path& library,
                  const std::filesystem::path& model) {
  Ort::SessionOptions options;
  // Without this line the model still runs, on onnxruntime's own operators.
  Ort::ThrowOnError(Ort::GetApi().RegisterCustomOpsLibrary_V2(options, library.c_str()));
  return {env, model.c_str(), options};
}

void Print(const std::string& name, const Ort::Value& piece) {
  const float* values = piece.GetTensorData<float>();
  const std::size_t count = piece.GetTensorTypeAndShapeInfo().GetElementCount();
  std::cout << name << ':';
  for (std::size_t i = 0; i < count; ++i) std::cout << ' ' << values[i];
  std::cout << '\n';
}

void Run(Ort::Session& session, const std::array<std::int64_t, 2>& shape) {
  const Ort::AllocatorWithDefaultOptions allocator;
  auto input = Ort::Value::CreateTensor<float>(allocator, shape.data(), shape.size());
  auto* values = input.GetTensorMutableData<float>();
  std::iota(values, values + (shape[0] * shape[1]), 0.0F);

  Ort::IoBinding binding(session);
  binding.BindInput(session.GetInputNameAllocated(0, allocator).get(), input);
  const auto memory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  for (std::size_t i = 0; i < session.GetOutputCount(); ++i) {
    binding.BindOutput(session.GetOutputNameAllocated(i, allocator).get(), memory);
  }
  session.Run(Ort::RunOptions(), binding);

  const auto names = binding.GetOutputNames();
  const auto pieces = binding.GetOutputValues();
  for (std::size_t i = 0; i < pieces.size(); ++i) Print(names[i], pieces[i]);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 5) {
    std::cerr << "usage: host LIBRARY MODEL ROWS COLUMNS\n";
    return 2;
  }
  try {
    const Ort::Env env(ORT_LOGGING_LEVEL_FATAL);
    Ort::Session session = Load(env, argv[1], argv[2]);
    Run(session, {std::stoll(argv[3]), std::stoll(argv[4])});
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return EXIT_FAILURE;
  }
}
