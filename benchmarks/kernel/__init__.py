"""The CPU kernel against onnxruntime's Split, memcpy, OpenVINO and PyTorch."""
