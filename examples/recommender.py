"""Write recommender.onnx: a click model with random weights, laid out as exporters write one.

Each of 26 columns of ids has a table of its own. Their rows meet in a Concat and two dense layers.
"""

import numpy as np
import onnx

FIELDS, ROWS, WIDTH, HIDDEN = 26, 1000, 8, 32

random = np.random.default_rng(0)
shapes = {f"table{k}": (ROWS, WIDTH) for k in range(FIELDS)}
shapes |= {"hidden_weights": (FIELDS * WIDTH, HIDDEN), "score_weights": (HIDDEN, 1)}


def each(text: str, between: str = ", ") -> str:
    return between.join(text.format(k=k) for k in range(FIELDS))


model = onnx.parser.parse_model(f"""
<ir_version: 8, opset_import: ["" : 18]>
recommender (int64[batch, {FIELDS}] ids) => (float[batch, 1] score) {{
  {each("id{k}")} = Split <axis = 1, num_outputs = {FIELDS}> (ids)
  {each("rows{k} = Gather(table{k}, id{k}) row{k} = Flatten(rows{k})", " ")}
  features = Concat <axis = 1> ({each("row{k}")})
  hidden = MatMul(features, hidden_weights)
  active = Relu(hidden)
  logit = MatMul(active, score_weights)
  score = Sigmoid(logit)
}}""")
model.graph.initializer.extend(
    onnx.numpy_helper.from_array(random.standard_normal(shape, np.float32) / 4, name)
    for name, shape in shapes.items()
)
onnx.save(model, "recommender.onnx")
