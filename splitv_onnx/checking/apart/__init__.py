"""Running models in another process, where a crash of onnxruntime takes nothing with it."""
