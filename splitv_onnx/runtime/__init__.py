"""onnxruntime: sessions, and the kernel library."""
