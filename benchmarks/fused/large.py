"""SplitGather on tables of a million rows, against PyTorch and FBGEMM."""

import functools
import importlib.util
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx_ir as ir

from splitv_onnx.domain import split_gather
from splitv_onnx.graph.builder import Builder

from ..kernel.buffers import Tensor
from . import sessions
from .report import Clock, Row, Times
from .sessions import Array, Run

ROWS = 1_000_000
_TABLES = [(8, 16), (4, 64)]  # How many, and the floats in a row.
_BAG = 20
_IDS_IN_TURN = 2**21
"""Calls take turns through this many ids, so that no row is still in the cache."""
_OURS = ("SplitGather", "On small pages")


def suite(clock: Clock) -> Iterator[Row]:
    import torch

    torch.set_num_threads(clock.threads)
    torch.set_grad_enabled(False)
    for count, width in _TABLES:
        # PyTorch's own allocation, since numpy would ask for huge pages.
        tables = torch.empty(count, ROWS, width).uniform_()
        fbgemm = _fbgemm_tables(tables) if importlib.util.find_spec("fbgemm_gpu") else None
        for bag, batch in itertools.product((1, _BAG), (64, 1024)):
            feeds = _feeds(count, bag, batch)
            output = Tensor((batch, count * width), "float32")
            runs = _ours(tables.numpy(), feeds, output, clock.threads) | _pytorch(tables, feeds)
            if fbgemm is not None:
                runs["FBGEMM"] = _in_turns(fbgemm, [_end_to_end(each) for each in feeds])
            sessions.check(runs, _expected(tables.numpy(), feeds[0]), output)
            label = f"{count} x {4 * width} B" + (f", bags of {bag}" if bag > 1 else "")
            yield clock.row(label, batch, runs, _ratios)


def _feeds(count: int, bag: int, batch: int) -> list[dict[str, Array]]:
    """Ids are [tables, count]. Bags vary in length around `bag`."""
    rng = np.random.default_rng(0)
    feeds = []
    for _ in range(_IDS_IN_TURN // (count * bag * batch)):
        feeds.append({"ids": rng.integers(ROWS, size=(count, bag * batch))})
        if bag > 1:
            feeds[-1]["offsets"] = np.sort(rng.integers(bag * batch, size=(count, batch)))
            feeds[-1]["offsets"][:, 0] = 0
    return feeds


def _expected(tables: Array, feeds: dict[str, Array]) -> Array:
    rows = tables[np.arange(len(tables))[:, None], feeds["ids"]]
    if "offsets" in feeds:
        bags = [np.split(r, starts[1:]) for r, starts in zip(rows, feeds["offsets"], strict=True)]
        rows = np.array([[bag.sum(0) for bag in each] for each in bags])
    return rows.swapaxes(0, 1)


def _ours(
    tables: Array, feeds: list[dict[str, Array]], output: Tensor, threads: int
) -> dict[str, Run]:
    """As an input, the table stays on PyTorch's pages. A constant one is the session's own."""
    write = functools.partial(_write, shape=tables.shape)
    flat = tables.ravel()
    return {
        _OURS[0]: sessions.bound(write, feeds, output, threads, {"table": flat.copy()}),
        _OURS[1]: sessions.bound(write, [f | {"table": flat} for f in feeds], output, threads),
    }


def _write(
    b: Builder,
    shape: tuple[int, ...],
    ids: ir.Value,
    table: ir.Value,
    offsets: ir.Value | None = None,
) -> ir.Value:
    count, rows, width = shape
    fields = [
        split_gather.Lookup(i, i * rows * width, rows, width, offset_column=i if offsets else 0)
        for i in range(count)
    ]
    return split_gather.write(b, ids, table, fields, offsets=offsets, axis=0)


def _pytorch(tables: Any, feeds: list[dict[str, Array]]) -> dict[str, Run]:
    """As models are written, and at its best: one call on one table, with its ids prepared."""
    import torch

    count, _, width = tables.shape
    joined, each_table = tables.view(-1, width), list(tables)
    shifted = [f | {"ids": f["ids"] + ROWS * np.arange(count)[:, None]} for f in feeds]
    apart = [[list(torch.from_numpy(array)) for array in each.values()] for each in feeds]
    if "offsets" in feeds[0]:
        look_up = torch.nn.functional.embedding_bag
        together = [_end_to_end(each) for each in shifted]
        options = {"mode": "sum", "include_last_offset": True}

        def one_call(ids: Any, offsets: Any) -> Any:
            return look_up(ids, joined, offsets, **options).view(count, -1, width).transpose(0, 1)

        def a_call_each(ids: Any, offsets: Any) -> Any:
            given = zip(ids, each_table, offsets, strict=True)
            return torch.cat([look_up(*each, mode="sum") for each in given], 1)

        return {"PyTorch": _in_turns(a_call_each, apart), "One call": _in_turns(one_call, together)}

    def embeddings(ids: Any) -> Any:
        return torch.cat(list(map(torch.embedding, each_table, ids)), 1)

    by_row = [[joined, torch.from_numpy(each["ids"].T.copy())] for each in shifted]
    return {"PyTorch": _in_turns(embeddings, apart), "One call": _in_turns(torch.embedding, by_row)}


def _end_to_end(feeds: dict[str, Array]) -> list[Any]:
    """Give all tables' ids as one list, and the offsets in it with its end."""
    import torch

    ids = feeds["ids"]
    offsets = feeds.get("offsets", np.arange(ids.shape[1]))
    offsets = np.append(offsets + ids.shape[1] * np.arange(len(ids))[:, None], ids.size)
    return [torch.from_numpy(each.astype(np.int32).ravel()) for each in (ids, offsets)]


def _fbgemm_tables(tables: Any) -> Any:
    import torch
    from fbgemm_gpu.split_embedding_configs import SparseType
    from fbgemm_gpu.split_table_batched_embeddings_ops_common import EmbeddingLocation
    from fbgemm_gpu.split_table_batched_embeddings_ops_inference import (
        IntNBitTableBatchedEmbeddingBagsCodegen,
    )

    specs = [("", ROWS, tables.shape[2], SparseType.FP32, EmbeddingLocation.HOST)] * len(tables)
    weights = [(table.view(torch.uint8), None) for table in tables]
    return IntNBitTableBatchedEmbeddingBagsCodegen(
        specs, device="cpu", weight_lists=weights, output_dtype=SparseType.FP32
    )


def _in_turns(function: Any, arguments: list[Any]) -> Run:
    turns = sessions.in_turns(arguments)
    return lambda: function(*next(turns))


def _ratios(times: Times) -> Times:
    best = min(time for name, time in times.items() if name not in _OURS)
    return {"Speed-up": best / times[_OURS[0]], "On small pages": best / times[_OURS[1]]}
