"""The quick half of the sweep: convert each saved net, and compare it with the recorded outputs."""

import json
import multiprocessing

import numpy as np
import onnxruntime
from converters.mindspore_sweep import dice

import splitv_onnx as sv

EQUAL, REFUSED, DIFFERENT = "equal", "refused", "different"
NO_KERNEL, NO_ANSWER = "no kernel in onnxruntime", "no answer from MindSpore"


def record(draws, cache):
    from converters.mindspore_sweep import recording

    cache.mkdir(parents=True, exist_ok=True)
    while missing := [x for x in draws if not (cache / "{}_{}/facts.json".format(*x)).exists()]:
        context = multiprocessing.get_context("spawn")
        worker = context.Process(target=recording.record_all, args=(missing, cache), daemon=True)
        worker.start()
        worker.join()
        if not (cache / "{}_{}/facts.json".format(*missing[0])).exists():
            raise RuntimeError(f"MindSpore does not start: see {cache / 'log'}")


def _difference(got, want, is_half):
    if got.shape != want.shape:
        return f"the shape is {got.shape}, not {want.shape}"
    share = 2e-2 if is_half else 1e-4
    if want.dtype.kind == "f":
        close = np.isclose(got.astype(float), want.astype(float), share, share, equal_nan=True)
    else:
        close = got == want
    return "" if close.all() else f"it gives {got[~close][:4]}, not {want[~close][:4]}"


def judge(name, number, cache):
    """Give the outcome, and the reason for any but the best."""
    folder = cache / f"{name}_{number}"
    facts = json.loads((folder / "facts.json").read_text())
    if "fault" in facts:
        return NO_ANSWER, facts["fault"]
    d, _ = dice.draw(name, number)
    runs = d.feeds[: facts["runs"]]
    shapes = d.shapes if len(runs) > 1 else None
    try:
        model = sv.converters.mindspore.from_mindir(
            folder / "net.mindir", shapes=shapes, target="standard", verify=False
        )
    except sv.ModelError as error:
        return REFUSED, str(error)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        results = [session.run(None, feeds) for feeds in runs]
    except Exception as error:
        return NO_KERNEL if "NOT_IMPLEMENTED" in str(error) else DIFFERENT, str(error)
    is_half = any(x.dtype == np.float16 for x in runs[0].values())
    with np.load(folder / "expected.npz") as recorded:
        for run, outputs in enumerate(results):
            expected = [recorded[key] for key in recorded if key.startswith(f"{run}_")]
            for got, want in zip(outputs, expected, strict=True):
                if fault := _difference(got, want, is_half or want.dtype == np.float16):
                    return DIFFERENT, f"in run {run}, {fault}"
    return EQUAL, ""
