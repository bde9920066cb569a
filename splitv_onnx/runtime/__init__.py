"""onnxruntime: sessions, and the kernel library."""

import os

# Telemetry would carry the names of the models that we check. onnxruntime reads the switch once,
# as it is imported. Set this early, it also holds where an exporter or a child process does that.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
