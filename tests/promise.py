"""The promise of a rewrite: on every request, both models give the same answer, or both fail."""

import faulthandler
import os
import re

import numpy as np
from graphs import both_sessions, stock_session

import splitv_onnx as sv
from splitv_onnx.runtime import installed


def odd_requests(feeds, model, seed=0):
    """The request with each dynamic length off by one and at 1, alone and by its name."""
    random, places = np.random.default_rng(seed), {}
    for info in model.graph.input:
        for axis, dim in enumerate(info.type.tensor_type.shape.dim):
            if not dim.HasField("dim_value") and info.name in feeds:
                places.setdefault(dim.dim_param or len(places), []).append((info.name, axis))

    def resized(changes):
        changed = dict(feeds)
        for (name, axis), length in changes.items():
            changed[name] = changed[name].take(np.arange(length) % feeds[name].shape[axis], axis)
        return changed

    for alike in places.values():
        name, axis = alike[0]
        usual = feeds[name].shape[axis]
        few = [alike[at] for at in sorted({0, random.integers(len(alike)), len(alike) - 1})]
        for length in {1, usual - 1, usual + 1, 2 * usual} - {0}:
            yield resized(dict.fromkeys(alike, length))
            yield from (resized({place: length}) for place in few if alike[1:])
        if alike[1:] and usual > 1:
            yield resized({few[-1]: usual - 1, few[-2]: usual + 1})


def without_dead_nodes(model):
    """The checks of nodes that no output depends on are no part of the promise."""
    wanted = {info.name for info in model.graph.output}
    for node in reversed(list(model.graph.node)):
        if wanted.isdisjoint(node.output):
            model.graph.node.remove(node)
        else:
            inner = (each for attribute in node.attribute for each in attribute.g.node)
            wanted.update(name for each in (node, *inner) for name in each.input)
    return model


def _breaks_a_name(model, feeds):
    lengths = {}
    for info in (info for info in model.graph.input if info.name in feeds):
        for dim, length in zip(
            info.type.tensor_type.shape.dim, feeds[info.name].shape, strict=True
        ):
            lengths.setdefault(dim.dim_param, set()).add(length)
    return any(len(found) > 1 for name, found in lengths.items() if name)


def spoilt(feeds, seed=0):
    random, changed = np.random.default_rng(seed), {k: v.copy() for k, v in feeds.items()}
    for array in (a for a in changed.values() if a.dtype.kind == "f" and a.size):
        array.flat[random.integers(array.size, size=3)] = np.nan, np.inf, -np.inf
    return changed


def answer(session, feeds):
    """Give the outputs, or the words of the refusal."""
    try:
        return session.run(None, feeds)
    except Exception as error:
        return str(error)


def survived(session, requests):
    """Leave out the requests on which an old onnxruntime ends the process, as a child finds."""
    requests, kept = list(requests), []
    if installed.version() >= (1, 32) or not hasattr(os, "fork"):
        return requests
    while requests:
        reader, writer = os.pipe()
        if not (child := os.fork()):
            try:
                faulthandler.disable()
                for feeds in requests:
                    answer(session, feeds)
                    os.write(writer, b".")
            finally:
                os._exit(0)
        os.close(writer)
        with os.fdopen(reader, "rb") as progress:
            count = len(progress.read())
        os.waitpid(child, 0)
        kept, requests = kept + requests[:count], requests[count + 1 :]
    return kept


def assert_keeps_promise(source, result, requests, atol=1e-4):
    """With onnxruntime's own rewrites off and on. Give how many of the requests were refused."""
    oracle, refused = stock_session(source, optimized=False), 0
    as_written = stock_session(
        sv.convert(result, "standard") if result.functions else result, False
    )
    sessions = [as_written, *both_sessions(result)]
    # From declared shapes, those rewrites fold a model's own Shape nodes, and what only they read.
    loses_checks = any(node.op_type == "Shape" for node in source.graph.node)
    for feeds in survived(oracle, requests):
        expected, shapes = answer(oracle, feeds), {name: a.shape for name, a in feeds.items()}
        if isinstance(expected, str):
            refused += 1
            # What a -1 is beside a 0, ONNX does not say. A buffer is reused by declared names.
            if not re.search(r"Input shape:\{[^}]*\b0\b.*-1|re-use buffer", expected):
                for session in sessions[: 1 if loses_checks else None]:
                    assert isinstance(answer(session, feeds), str), (
                        f"it answers {shapes}: {expected}"
                    )
            continue
        for session in sessions:
            found = answer(session, feeds)
            if not isinstance(found, str):
                _assert_near(found, expected, atol, shapes)
            elif not _breaks_a_name(source, feeds):
                fails_alike = session is not as_written and isinstance(
                    answer(stock_session(source), feeds), str
                )
                assert fails_alike, f"it refuses {shapes}: {found}"
    return refused


def _assert_near(found, expected, atol, shapes):
    for got, wanted in zip(found, expected, strict=True):
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype), shapes
        scale = abs(wanted[np.isfinite(wanted)].astype(float)).max(initial=1)
        np.testing.assert_allclose(got, wanted, atol, atol * min(scale, 1e3), err_msg=str(shapes))
