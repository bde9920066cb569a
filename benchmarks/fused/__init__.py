"""SplitGather and SplitMatMul alone, against their peers."""
