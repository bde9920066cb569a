"""Models with one small fault each, of the kinds that a wrong rewrite makes."""

import itertools

import numpy as np
import onnx
from graphs import stock_session
from onnx import numpy_helper

import splitv_onnx as sv

CUTS = ("Split", "SplitV", "Slice")


def _nodes(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from _nodes(attribute.g)


def _tensors(model):
    stored = {tensor.name: tensor for tensor in model.graph.initializer}
    constants = (node for node in _nodes(model.graph) if node.op_type == "Constant")
    return stored | {n.output[0]: n.attribute[0].t for n in constants if n.attribute[0].t.data_type}


def _pick(random, items):
    items = list(items)
    if not items:
        raise LookupError
    return items[random.integers(len(items))]


def _swap_neighbours(random, names):
    at = random.integers(len(names) - 1)
    names[at], names[at + 1] = names[at + 1], names[at]


def _nudge_arguments(model, random, op_types, places):
    """Give one node constants of its own, each with the same element one more, or one less."""
    tensors, step = _tensors(model), _pick(random, [-1, 1])
    nodes = (node for node in _nodes(model.graph) if node.op_type in op_types)
    node = _pick(
        random, (n for n in nodes if all(n.input[p:] and n.input[p] in tensors for p in places))
    )
    position = random.integers(2**30)
    for place in places:
        numbers = numpy_helper.to_array(tensors[node.input[place]]).copy()
        at = position % numbers.size
        numbers.flat[at] += step if abs(numbers.flat[at]) < 2**31 - 1 else 0
        if node.op_type.startswith("Split"):  # The sizes must still add up.
            numbers.flat[at - 1] -= step
        node.input[place] = f"mutated{place}"
        model.graph.initializer.append(numpy_helper.from_array(numbers, node.input[place]))


def swapped_pieces(model, random):
    nodes = list(_nodes(model.graph))
    lists = [node.output for node in nodes if node.op_type in CUTS]
    lists += [node.input for node in nodes if node.op_type == "Concat"]
    _swap_neighbours(random, _pick(random, (names for names in lists if len(names) > 1)))


def swapped_fields(model, random):
    tensors = _tensors(model)
    lookups = [n for n in model.graph.node if n.op_type == "Gather" and n.input[0] in tensors]
    one, other = _pick(random, lookups), _pick(random, lookups)
    one.input[0], other.input[0] = other.input[0], one.input[0]


def size_off_by_one(model, random):
    """A Slice may also keep its length and move, which no later shape would show."""
    has_slices = any(node.op_type == "Slice" for node in _nodes(model.graph))
    places = _pick(random, [(1,), (2,), (1, 2), (1, 2)] if has_slices else [(1,)])
    _nudge_arguments(model, random, (*CUTS, "Gather"), places)


def wrong_axis(model, random):
    if random.integers(2):
        _nudge_arguments(model, random, ("ReduceSum", "ReduceMean", "Unsqueeze"), (1,))
        return
    attributes = (a for node in _nodes(model.graph) for a in node.attribute)
    axis = _pick(random, (a for a in attributes if a.name in ("axis", "split_dim")))
    axis.i += _pick(random, [-1, 1])


def changed_weight(model, random):
    """One element, by a tenth of its tensor's largest."""
    types = (onnx.TensorProto.FLOAT, onnx.TensorProto.INT8, onnx.TensorProto.UINT8)
    tensor = _pick(random, (t for t in _tensors(model).values() if t.data_type in types))
    weights = numpy_helper.to_array(tensor).copy()
    at = random.integers(weights.size)
    if weights.dtype.kind == "f":
        weights.flat[at] += 0.1 * np.abs(weights).max() or 0.1
    else:
        weights.flat[at] ^= 16
    tensor.CopyFrom(numpy_helper.from_array(weights, tensor.name))


def _attribute(model, random, *prefixes):
    attributes = (a for node in _nodes(model.graph) for a in node.attribute)
    return _pick(random, (a for a in attributes if a.name.startswith(prefixes)))


def swapped_words(model, random):
    lists = (
        attribute.strings or attribute.ints
        for node in _nodes(model.graph)
        for attribute in node.attribute
        if attribute.name.startswith(("cats_", "keys_"))
    )
    _swap_neighbours(random, _pick(random, (keys for keys in lists if len(keys) > 1)))


def lost_word(model, random):
    attribute = _attribute(model, random, "cats_", "keys_")
    keys = attribute.strings or attribute.ints or attribute.floats
    keys[random.integers(len(keys))] += b" " if attribute.strings else 1000


def changed_level(model, random):
    """What one word stands for, or all unknown ones."""
    attribute = _attribute(model, random, "values_f", "values_i", "default_f", "default_i")
    if levels := attribute.floats or attribute.ints:
        levels[random.integers(len(levels))] += 1
    elif attribute.name == "default_float":
        attribute.f += 1
    else:
        attribute.i -= 1


def unknown_words_pass(model, random):
    _attribute(model, random, "zeros").i = 1


def dropped_check(model, random):
    """Slices in place of a Split, or a Clip before a Gather: alike on every sound request."""
    tensors, graph = _tensors(model), model.graph
    at, node = _pick(
        random,
        (
            (at, node)
            for at, node in enumerate(graph.node)
            if (node.op_type == "Split" and node.input[1:] and node.input[1] in tensors)
            or (node.op_type == "Gather" and node.input[0] in tensors)
        ),
    )

    def stored(numbers):
        graph.initializer.append(
            numpy_helper.from_array(np.int64(numbers), f"k{len(graph.initializer)}")
        )
        return graph.initializer[-1].name

    if node.op_type == "Gather":
        rows = tensors[node.input[0]].dims[0]
        clip = onnx.helper.make_node(
            "Clip", [node.input[1], stored(-rows), stored(rows - 1)], ["clipped"]
        )
        node.input[1] = "clipped"
        graph.node.insert(at, clip)
        return
    edges = itertools.pairwise([0, *numpy_helper.to_array(tensors[node.input[1]]).cumsum()])
    axis = stored([next((a.i for a in node.attribute if a.name == "axis"), 0)])
    slices = [
        onnx.helper.make_node(
            "Slice", [node.input[0], stored([start]), stored([end]), axis], [piece]
        )
        for piece, (start, end) in zip(node.output, edges, strict=True)
    ]
    del graph.node[at]
    for each in slices:
        graph.node.insert(at, each)


KINDS = [swapped_pieces, swapped_fields, size_off_by_one, wrong_axis, changed_weight, swapped_words]
VOCABULARY_KINDS = [swapped_words, lost_word, changed_level]


def silent_mutants(source, feeds, kind, attempts):
    """Yield, with their seeds, the mutants that run on these inputs and give other outputs."""
    expected = stock_session(source, optimized=False).run(None, feeds)
    for seed in range(attempts):
        mutant = onnx.ModelProto()
        mutant.CopyFrom(source)
        del mutant.graph.value_info[:]
        try:
            kind(mutant, np.random.default_rng(seed))
        except LookupError:
            continue
        try:
            actual = stock_session(mutant, optimized=False).run(None, feeds)
        except Exception:  # Such a fault announces itself. onnxruntime's errors share no base.
            continue
        if not all(map(np.array_equal, actual, expected)):
            yield seed, mutant


def survivors(source, feeds, count, attempts, kinds=KINDS):
    """Give how many mutants of each kind were tried, and those that `verify` let pass."""
    tried, missed = {}, []
    for kind in kinds:
        for seed, mutant in itertools.islice(silent_mutants(source, feeds, kind, attempts), count):
            tried[kind.__name__] = tried.get(kind.__name__, 0) + 1
            try:
                missed.append((kind.__name__, seed, sv.verify(source, mutant)))
            except sv.VerificationError:
                continue
    return tried, missed
