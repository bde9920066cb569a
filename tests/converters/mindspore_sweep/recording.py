"""The slow half of the sweep: have MindSpore save a drawn net, and keep what it computes."""

import gc
import importlib.util
import json
import os
import sys
from pathlib import Path

import mindspore as ms
import numpy as np
from converters.mindspore_nets import leaves, randomized, run_eagerly
from converters.mindspore_sweep import dice


def _net(d, body, path):
    """MindSpore compiles from a class's source, so that must be in a file."""
    path.write_text(d.source(body))
    name = f"{path.parent.name}_{path.stem}"
    module = importlib.util.module_from_spec(importlib.util.spec_from_file_location(name, path))
    sys.modules[name] = module
    module.__spec__.loader.exec_module(module)
    return randomized(module.Net().set_train(False))


def _save(net, d, folder):
    """Save with dynamic axes, or else without. Give the feeds that the file takes."""
    static = [ms.Tensor(x) for x in d.feeds[0].values()]
    shapes = [[n if isinstance(n, int) else None for n in shape] for shape in d.shapes.values()]
    dynamic = [
        ms.Tensor(shape=shape, dtype=x.dtype) if None in shape else x
        for shape, x in zip(shapes, static, strict=True)
    ]
    try:
        ms.export(net, *dynamic, file_name=str(folder / "net"), file_format="MINDIR")
    except Exception:
        if not any(None in shape for shape in shapes):
            raise
        ms.export(net, *static, file_name=str(folder / "net"), file_format="MINDIR")
        return d.feeds[:1]
    return d.feeds


def _answer(d, net, feeds, folder):
    """Ask eager MindSpore, and where it has no kernel, the twin or else the compiled graph."""
    oracles = [lambda: net]
    if d.twin:
        oracles.append(lambda: _net(d, d.twin, folder / "twin.py"))
    oracles.append(lambda: ms.nn.GraphCell(ms.load(str(folder / "net.mindir"))))
    errors = []
    for oracle in oracles:
        try:
            return leaves(run_eagerly(oracle(), *(x.copy() for x in feeds.values())))
        except Exception as error:
            errors.append(error)
    raise errors[0]


def _record(name, number, folder):
    d, body = dice.draw(name, number)
    net = _net(d, body, folder / "net.py")
    runs = _save(net, d, folder)
    outputs = {
        f"{run}_{index}": leaf
        for run, feeds in enumerate(runs)
        for index, leaf in enumerate(_answer(d, net, feeds, folder))
    }
    np.savez(folder / "expected.npz", **outputs)
    return {"runs": len(runs)}


def record_all(draws, cache):
    """Run in a process of its own: if MindSpore crashes, the next one goes on after that net."""
    with (cache / "log").open("a") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    ms.device_context.cpu.op_tuning.threads_num(1)  # Idle threads spin.
    os.chdir(cache)  # MindSpore drops files into the working folder.
    for name, number in draws:
        folder = Path(f"{name}_{number}").resolve()
        folder.mkdir(exist_ok=True)
        (folder / "facts.json").write_text(json.dumps({"fault": "MindSpore crashed"}))
        gc.freeze()  # MindSpore collects garbage before every compilation.
        try:
            facts = _record(name, number, folder)
        except Exception as error:
            facts = {"fault": " ".join(str(error).split())[:200]}
        (folder / "facts.json").write_text(json.dumps(facts))
