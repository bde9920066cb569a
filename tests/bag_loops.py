"""EmbeddingBags as Loops, in the two shapes that PyTorch's exporters give them. `#` is the table."""

import re

import numpy as np
import onnx
import onnxruntime
from graphs import assert_same, noise, parse, stock_session

import splitv_onnx as sv
from splitv_onnx import files
from splitv_onnx.runtime import installed, library

WIDTH = 4
_REDUCTIONS = {"sum": "ReduceSum", "mean": "ReduceMean", "max": "ReduceMax"}
_TYPES = {"float": np.float32, "double": np.float64, "float16": np.float16}
_CONSTANTS = {
    **{"zero": 0, "one": 1, "yes": True, "unit": np.float32([1])},
    **{"v0": [0], "v1": [1], "v2": [2], "flat": [-1], "far": [2**63 - 1]},
    "no_places": np.zeros(0, np.int64),
}


def _reduced(mode, data, opset, keepdims):
    if opset < (13 if mode == "sum" else 18):
        return f"{_REDUCTIONS[mode]} <axes = [0], keepdims = {keepdims}> ({data})"
    return f"{_REDUCTIONS[mode]} <keepdims = {keepdims}> ({data}, v0)"


def _unsqueezed(data, axis, opset):
    return f"Unsqueeze <axes = [{axis}]> ({data})" if opset < 13 else f"Unsqueeze({data}, v{axis})"


def _bounds(has_end):
    return "Identity(offsets#)" if has_end else "Concat <axis = 0> (offsets#, count#)"


def counted_loop(mode="sum", has_end=False, weighted=False, opset=18):
    """It runs once for each bag, and stacks a scan output."""
    scaling = f"""some# = Slice(weights#, from#, to#, v0) column# = {_unsqueezed("some#", 1, opset)}
                  scaled# = Mul(rows#, column#)"""
    return f"""count# = Shape(ids#) bounds# = {_bounds(has_end)}
    ends# = Slice(bounds#, v1, far, v0, v1) size# = Shape(ends#) turns# = Gather(size#, zero)
    bag# = Loop(turns#, yes) <body = b# (int64 i#, bool c#) => (bool go#, float[?] row#) {{
      start# = Gather(bounds#, i#) end# = Gather(ends#, i#)
      from# = {_unsqueezed("start#", 0, opset)} to# = {_unsqueezed("end#", 0, opset)}
      taken# = Slice(ids#, from#, to#, v0) rows# = Gather(table#, taken#) {scaling * weighted}
      row# = {_reduced(mode, "scaled#" if weighted else "rows#", opset, 0)}
      go# = Cast <to = 9> (yes) }}> """


def while_loop(mode="sum", has_end=False, weighted=False, opset=18):
    """It appends to a sequence while a counter is small, and treats empty and last bags apart."""
    pooled = f"some# = Slice(all#, from#, to#) r# = {_reduced(mode, 'some#', opset, 1)}"
    last = {
        "mean": """most# = Slice(all#, from#, to#) total# = ReduceSum(most#, v0)
            left# = Sub(count#, from#) has# = Greater(left#, zero)
            l# = If (has#) <
              then_branch = d# () => (q#) { n# = Cast <to = 1> (left#) q# = Div(total#, n#) },
              else_branch = s# () => (same#) { same# = Identity(total#) }>""",
        "max": f"most# = Slice(all#, from#, count#) l# = {_reduced('max', 'most#', opset, 1)}",
    }.get(mode)
    if last:
        pooled = f"""final# = Sub(turns#, one) is_last# = Equal(i#, final#)
        r# = If (is_last#) <then_branch = t# () => (l#) {{ {last} }},
                            else_branch = u# () => (m#) {{ {pooled.replace("r# =", "m# =")} }}>"""
    return f"""count# = Shape(ids#) ones# = Expand(unit, count#) rows# = Gather(table#, ids#)
    column# = Unsqueeze({"weights#" if weighted else "ones#"}, v1) all# = Mul(rows#, column#)
    unread# = Identity(all#) bounds# = {_bounds(has_end)}
    size# = Size(offsets#) turns# = Sub(size#, {"one" if has_end else "zero"})
    none# = SequenceEmpty() any# = Less(zero, turns#)
    list#, after# = Loop("", any#, none#, zero) <
      body = b# (int64 k#, bool c#, so_far#, i#) => (go#, longer#, next#) {{
      at# = Reshape(i#, flat) at1# = Add(at#, v1) at2# = Add(at#, v2)
      from# = Slice(bounds#, at#, at1#) to# = Slice(bounds#, at1#, at2#)
      is_empty# = Equal(from#, to#)
      row# = If (is_empty#) <
        then_branch = e# () => (z#) {{ z# = Constant <value = float[1, 4] {{0, 0, 0, 0}}> () }},
        else_branch = f# () => (r#) {{ {pooled} }}>
      longer# = SequenceInsert(so_far#, row#) next# = Add(i#, one) go# = Less(next#, turns#) }}>
    bag# = ConcatFromSequence <axis = 0> (list#) """


def padding_loop(mode="sum", has_end=False, weighted=False, opset=18):
    """As `while_loop`, with an inner Loop that lists the places of the ids that do not name row 1."""
    bounds = "ScatterElements(offsets#, flat, count#)" if has_end else _bounds(has_end)
    return f"""count# = Shape(ids#) ones# = Expand(unit, count#) rows# = Gather(table#, ids#)
    column# = Unsqueeze({"weights#" if weighted else "ones#"}, v1) all# = Mul(rows#, column#)
    bounds# = {bounds} size# = Size(offsets#) turns# = Sub(size#, {"one" if has_end else "zero"})
    none# = SequenceEmpty() any# = Less(zero, turns#)
    list#, after# = Loop("", any#, none#, zero) <
      body = b# (int64 k#, bool c#, so_far#, i#) => (go#, longer#, next#) {{
      next# = Add(i#, one) start# = Gather(bounds#, i#) end# = Gather(bounds#, next#)
      has# = Less(start#, end#)
      last#, picked# = Loop("", has#, start#, no_places) <
        body = p# (int64 m#, bool d#, j#, int64[?] places#) => (more#, j1#, int64[?] grown#) {{
        id# = Gather(ids#, j#) is_negative# = Less(id#, zero)
        named# = If (is_negative#) <then_branch = n# () => (w#) {{ w# = Add(id#, height#) }},
                                    else_branch = o# () => (v#) {{ v# = Identity(id#) }}>
        is_padding# = Equal(named#, one) is_real# = Not(is_padding#)
        grown# = If (is_real#) <
          then_branch = r# () => (g#) {{ at# = Reshape(j#, flat) g# = Concat <axis = 0> (places#, at#) }},
          else_branch = s# () => (same#) {{ same# = Identity(places#) }}>
        j1# = Add(j#, one) more# = Less(j1#, end#) }}>
      found# = Size(picked#) is_empty# = Equal(found#, zero)
      row# = If (is_empty#) <
        then_branch = e# () => (z#) {{ z# = Constant <value = float[1, 4] {{0, 0, 0, 0}}> () }},
        else_branch = f# () => (q#) {{
          some# = Gather(all#, picked#) q# = {_reduced(mode, "some#", opset, 1)} }}>
      longer# = SequenceInsert(so_far#, row#) go# = Less(next#, turns#) }}>
    bag# = ConcatFromSequence <axis = 0> (list#) """


def model(loops, inputs, before="", opset=18, rows=(5, 9, 7), dtype="float", **constants):
    """Join one Loop for each table side by side. `inputs` and `before` may hold a `#` too."""

    def for_each(text):
        return [text.replace("#", f"_{k}") for k in range(len(loops))]

    declared = ", ".join(dict.fromkeys(name for text in inputs for name in for_each(text)))
    body = " ".join((before + loop).replace("#", f"_{k}") for k, loop in enumerate(loops))
    body += f" y = Concat <axis = 1> ({', '.join(for_each('bag#'))})"
    for k in range(len(loops)):
        constants = {
            f"table_{k}": noise(rows[k % len(rows)], WIDTH, seed=k).astype(_TYPES[dtype]),
            f"k_{k}_": k,
        } | constants
        constants[f"height_{k}"] = len(constants[f"table_{k}"])
    words = set(re.findall(r"\w+", body))
    used = {name: value for name, value in (_CONSTANTS | constants).items() if name in words}
    if "unit" in used:
        used["unit"] = used["unit"].astype(_TYPES[dtype])
    text = f"g ({declared}) => (float[?, ?] y) {{ {body} }}".replace("float[", f"{dtype}[")
    code = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(_TYPES[dtype]))
    text = text.replace("<to = 1>", f"<to = {code}>").replace(
        "Empty()", f"Empty <dtype = {code}> ()"
    )
    return parse(text, opset, **used)


def stacked(loops, **settings):
    """Every table takes a row of `ids`, of `offsets` and of `weights`."""
    types = {"ids": "int64", "offsets": "int64", "weights": "float"}
    names = [name for name in types if f"{name}#" in "".join(loops)]
    inputs = [f"{types[name]}[{len(loops)}, {name}_length] {name}" for name in names]
    before = "".join(f"{name}# = Gather({name}, k#_) " for name in names)
    return model(loops, inputs, before, **settings)


def jagged(loops, **settings):
    weights = ["float[?] weights#"] * ("weights#" in "".join(loops))
    return model(loops, ["int64[?] ids#", "int64[batch] offsets#", *weights], **settings)


def fixed(loops, shape="batch, 3", weights=None, **settings):
    before = """shape# = Shape(matrix#) numel# = ReduceProd <keepdims = 0> (shape#)
    step# = Gather(shape#, one) offsets# = Range(zero, numel#, step#) ids# = Reshape(matrix#, flat) """
    inputs = [f"int64[{shape}] matrix#"]
    if "weights#" in "".join(loops):
        inputs.append(f"float[{weights or shape}] scales#")
        before += "weights# = Reshape(scales#, flat) "
    return model(loops, inputs, before, **settings)


def rewritten(source, **settings):
    step = sv.passes.OptimizePass(**settings)
    return files.to_proto(step(files.load(source)).model), step.report


def outcome(session, feeds):
    """Give the outputs, or None for a refusal."""
    try:
        return session.run(None, feeds)
    except Exception as error:
        if not type(error).__module__.startswith("onnxruntime"):
            raise
        return None


def assert_alike(source, result, requests, atol=1e-5):
    """Both answer each request alike, or both refuse it. Give whether each was answered."""
    onnx.checker.check_model(result, full_check=True)
    oracle = stock_session(source, optimized=False)
    needs_library = installed.version() < (1, 28) and any(f.overload for f in result.functions)
    sessions = [] if needs_library else [stock_session(result, each) for each in (True, False)]
    if result.functions and library.find_library():
        options = onnxruntime.SessionOptions()
        options.log_severity_level, options.intra_op_num_threads = 4, 1
        sessions.append(sv.session(result, sess_options=options))
    answered = []
    for feeds in requests:
        expected = outcome(oracle, feeds)
        answered.append(expected is not None)
        for session in sessions:
            if expected is None:
                assert outcome(session, feeds) is None, feeds
            else:
                assert_same(session.run(None, feeds), expected, atol)
    return answered
