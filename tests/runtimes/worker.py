"""Run models in one runtime, in a process of its own: some crash on what they cannot load.

Each line of standard input is a job, in JSON: a model's path, its outputs' names, and the inputs of
each run. Each gets a line with the runs' outputs, or an error. worker.mjs speaks the same.
"""

import importlib.util
import json
import os
import sys

import numpy as np


def opencv(path, outputs):
    import cv2

    net = cv2.dnn.readNetFromONNX(path)

    def run(feeds):
        for name, array in feeds.items():
            # Without this, the last of three axes is taken for an image's channels.
            net.setInput(cv2.Mat(array, wrap_channels=False), name)
        return net.forward(outputs)

    return run


def openvino(path, outputs):
    # Importing openvino reports usage through this package, if it is there.
    assert importlib.util.find_spec("openvino_telemetry") is None
    import openvino

    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
    compiled = openvino.Core().compile_model(path, "CPU", settings)

    def run(feeds):
        results = compiled(feeds)
        return [results[index] for index in range(len(outputs))]

    return run


def tract(path, outputs):
    import tract

    runnable = tract.onnx().load(path).into_model().into_runnable()
    return lambda feeds: [y.to_numpy() for y in runnable.run(list(feeds.values()))]


def tract_fixed(path, outputs):
    """Load the model anew for each run, with that run's shapes."""
    import tract

    def run(feeds):
        model = tract.onnx().load(path)
        for index, x in enumerate(feeds.values()):
            model.set_input_fact(
                index, f"{','.join(map(str, x.shape))},{x.dtype.kind}{8 * x.itemsize}"
            )
        for index in range(len(outputs)):
            model.set_output_fact(index, None)
        return [y.to_numpy() for y in model.into_model().into_runnable().run(list(feeds.values()))]

    return run


def pack(array):
    return {"type": array.dtype.name, "dims": array.shape, "data": array.ravel().tolist()}


def unpack(tensor):
    return np.array(tensor["data"], tensor["type"]).reshape(tensor["dims"])


def serve(load):
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # The runtimes log to standard output.
    for job in map(json.loads, sys.stdin):
        try:
            run = load(job["model"], job["outputs"])
            feeds = [{name: unpack(x) for name, x in each.items()} for each in job["runs"]]
            answer = {"runs": [list(map(pack, run(each))) for each in feeds]}
        except Exception as error:
            answer = {"error": f"{type(error).__name__}: {error}"}
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    serve({load.__name__: load for load in (opencv, openvino, tract, tract_fixed)}[sys.argv[1]])
