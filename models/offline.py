"""Importing packages that would otherwise reach for the network."""

import importlib
import sys
import types


def deepctr() -> types.ModuleType:
    """Import deepctr-torch without its `utils`, which holds only a version check."""
    silent = types.ModuleType("deepctr_torch.utils")
    silent.check_version = lambda version: None
    sys.modules[silent.__name__] = silent
    return importlib.import_module("deepctr_torch")
