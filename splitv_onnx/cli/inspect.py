"""List a model's splits and their faults. Exit 1 if there is a fault."""

import argparse
import json

from splitv_onnx import files
from splitv_onnx.cli import arguments, mindir
from splitv_onnx.inspection import inspect


def declare(parser: argparse.ArgumentParser) -> None:
    arguments.add_model(parser)
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")


def execute(options: argparse.Namespace) -> int:
    path = options.model
    report = inspect(mindir.read(path, verify=False) if files.is_mindir(path) else path)
    print(json.dumps(report.to_dict(), indent=2) if options.json else report)
    return 0 if report.ok else 1
