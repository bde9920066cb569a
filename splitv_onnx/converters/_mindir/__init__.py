"""Translate MindIR, MindSpore's saved form of a net, into ONNX. Needs no MindSpore.

MindSpore's own ONNX exporter is not used: it bakes `x.shape[i]` in as a constant, and lacks
common operators, most of `mint` among them.
"""
