"""Our shortcuts leave onnx-ir in the state that its public calls would."""

import onnx_ir as ir

from splitv_onnx.graph import internals


def uses(value):
    return sorted((use.node.name, use.idx) for use in value.uses())


def test_our_rewiring_is_replace_input_with_for_each():
    states = []
    for way in ("all", "some", "public"):
        a, b, c = (ir.val(name) for name in "abc")
        node = ir.node("Concat", [a, b, a], name="n")
        if way == "all":
            internals.set_inputs(node, [c, b, b])
        elif way == "some":
            internals.replace_inputs(node, {0: c, 2: b})
        else:
            for index, value in enumerate([c, b, b]):
                node.replace_input_with(index, value)
        states.append(([v and v.name for v in node.inputs], uses(a), uses(b), uses(c)))
    assert states[0] == states[1] == states[2]


def test_a_disowned_value_keeps_its_readers_under_a_new_producer():
    x = ir.val("x")
    (value,) = ir.node("Neg", [x]).outputs
    ir.node("Relu", [value], name="reader")
    internals.disown(value)
    new = ir.Node("", "Abs", [x], outputs=[value])
    assert (value.producer(), uses(value)) == (new, [("reader", 0)])


def test_uses_are_counted_and_listed():
    x = ir.val("x")
    nodes = [ir.node("Add", [x, x]), ir.node("Neg", [x])]
    assert internals.use_count(x) == len(x.uses()) == 3
    assert list(internals.readers(x)) == [nodes[0], *nodes]
