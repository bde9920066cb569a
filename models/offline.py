"""Importing packages that would otherwise reach for the network, or need far more than a model does."""

import importlib
import importlib.util
import sys
import types
from collections.abc import Iterable
from unittest import mock


def deepctr() -> types.ModuleType:
    """Import deepctr-torch without its `utils`, which holds only a version check."""
    silent = types.ModuleType("deepctr_torch.utils")
    silent.check_version = lambda version: None
    sys.modules[silent.__name__] = silent
    return importlib.import_module("deepctr_torch")


def part(name: str, without: Iterable[str] = ()) -> types.ModuleType:
    """Import one module, and none of the trainers and loggers that the packages above it import.

    `without` names modules that it imports, but that the wanted classes never use.
    """
    words = name.split(".")
    for parent in (".".join(words[:count]) for count in range(1, len(words))):
        if parent not in sys.modules:
            if (spec := importlib.util.find_spec(parent)) is None:
                raise ModuleNotFoundError(f"No module named {parent!r}")
            sys.modules[parent] = importlib.util.module_from_spec(spec)
    for unused in without:
        sys.modules.setdefault(unused, mock.MagicMock())
    return importlib.import_module(name)
