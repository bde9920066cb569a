"""SplitGather and SplitMatMul alone, against their peers."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
