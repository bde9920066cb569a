"""A model with its splits read, ready to be run on made-up inputs."""

import copy
import functools
from typing import Any

import onnx
import onnx_ir as ir

from splitv_onnx import files
from splitv_onnx.checking.feeds import FeedMaker
from splitv_onnx.checking.user_inputs import Shapes
from splitv_onnx.errors import ModelError
from splitv_onnx.files import protos
from splitv_onnx.graph import ir_versions
from splitv_onnx.graph.traits import Trait, ops_with
from splitv_onnx.graph.walking import all_nodes
from splitv_onnx.repair import survey
from splitv_onnx.runtime import installed, sessions
from splitv_onnx.runtime.running import Feeds
from splitv_onnx.splits.record import Fault

RUNS_AS_WRITTEN = {survey.TWINS, "missing-function", "run-time-rest", "stale-shape"}
"""Faults with which a model still runs, at least on some inputs."""


class AnalysedModel:
    def __init__(self, source: files.ModelSource, just_written: ir.Model | None = None) -> None:
        """`just_written` is the source as a pass has left it, which spares analysing it again."""
        self.source = source
        if just_written is not None:
            self.model, self.found = just_written, survey.read_all(just_written)
            return
        self.model = files.load(source)
        with ir_versions.constants_apart_from_inputs(self.model):
            self.found = survey.analyse(self.model)

    def standing_for(self, source: files.ModelSource) -> "AnalysedModel":
        """Lend this analysis to a sound model that has the same inputs and the same splits."""
        other = copy.copy(self)
        other.source = source
        return other

    @property
    def faults(self) -> list[Fault]:
        return [fault for split, _ in self.found for fault in split.faults]

    def refuse_faults(self) -> None:
        """Raise for a split that cannot run, in clearer words than onnxruntime would."""
        for split, scope in self.found:
            for fault in split.faults:
                if fault.code not in RUNS_AS_WRITTEN:
                    raise ModelError(survey.explain(split, scope, fault))

    def feed_maker(
        self, inputs: Feeds | None, shapes: Shapes | None, *others: "AnalysedModel"
    ) -> FeedMaker:
        """Make up inputs that this model's splits can take, and those of the others."""
        splits = [split for analysed in (*others, self) for split, _ in analysed.found]
        return FeedMaker(self.model, splits, inputs, shapes)

    @functools.cached_property
    def is_random(self) -> bool:
        return any(_draws(node.op_type, len(node.inputs)) for node in all_nodes(self.model))

    def exact_session(self, with_library: bool) -> Any:
        """Open the graph as it is written, with onnxruntime's rewrites off and draws seeded."""
        options = installed.plain_options()
        source = _seeded(files.as_proto(self.source)) if self.is_random else self.source
        return sessions.open_session(source, None, options, with_library=with_library)


def _draws(op_type: str, inputs: int) -> bool:
    return op_type in ops_with(Trait.DRAWS) or (op_type == "Dropout" and inputs == 3)


def _seeded(model: onnx.ModelProto) -> onnx.ModelProto:
    """Seed each draw. onnxruntime's global seed is mixed with node numbers, which differ."""
    seeded = protos.copy_of(model)
    for node in protos.nodes(seeded):
        if _draws(node.op_type, len(node.input)) and all(a.name != "seed" for a in node.attribute):
            seed = 1 if node.op_type == "Dropout" else 1.0
            node.attribute.append(onnx.helper.make_attribute("seed", seed))
    return seeded
