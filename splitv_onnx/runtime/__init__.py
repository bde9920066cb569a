"""Running models on onnxruntime, with the kernel library where it is installed."""
