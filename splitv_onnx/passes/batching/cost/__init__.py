"""How long onnxruntime takes over a node."""
