"""A model with its splits read, ready to be run on made-up inputs."""

import copy
import functools
from collections.abc import Callable

import onnx
import onnx_ir as ir

from splitv_onnx import files
from splitv_onnx.checking.apart.session import Session
from splitv_onnx.checking.inputs.feeds import FeedMaker
from splitv_onnx.checking.inputs.given import Shapes
from splitv_onnx.checking.pieces import Pieces
from splitv_onnx.errors import ModelError
from splitv_onnx.files import protos, validation
from splitv_onnx.graph import ir_versions
from splitv_onnx.graph.facts import shape_of
from splitv_onnx.graph.traits import Trait, ops_with
from splitv_onnx.graph.walking import all_nodes, user_functions, varying_values
from splitv_onnx.limits import MAX_VERIFIED_NESTED_CALLS
from splitv_onnx.repair import survey
from splitv_onnx.runtime.other_libraries import Libraries, paths_of
from splitv_onnx.runtime.running import Feeds
from splitv_onnx.splits.record import Fault

RUNS_AS_WRITTEN = {survey.TWINS, "missing-function", "run-time-rest", "stale-shape"}
"""Faults with which a model still runs, at least on some inputs."""


class AnalysedModel:
    is_portable = False
    """Whether it is known to have been written for the target `portable`."""

    def __init__(
        self,
        source: files.ModelSource,
        just_written: ir.Model | None = None,
        libraries: Libraries = (),
    ) -> None:
        """`just_written` is the source as a pass has left it, which spares analysing it again."""
        self.source, self.libraries = source, paths_of(libraries)
        if just_written is not None:
            self.model, self.found = just_written, survey.read_all(just_written)
            return
        self.model = files.load(source)
        with ir_versions.constants_apart_from_inputs(self.model):
            self.found = survey.analyse(self.model)

    def standing_for(self, source: files.ModelSource) -> "AnalysedModel":
        """Lend this analysis to another copy of the same model."""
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

    @functools.cached_property
    def pieces(self) -> Pieces:
        return Pieces(self.model, [split for split, _ in self.found])

    @functools.cached_property
    def telling_outputs(self) -> list[str]:
        """Name the outputs that hold something which depends on the inputs."""
        varying = varying_values(self.model.graph)
        outputs = (v for v in self.model.graph.outputs if v in varying)
        return list(dict.fromkeys(str(v.name) for v in outputs if 0 not in (shape_of(v) or ())))

    @functools.cached_property
    def fan_out(self) -> str | None:
        """Say why the model's functions would take too long to load, if they would."""
        try:
            if user_functions(self.model):
                validation.refuse_fan_out(files.as_proto(self.source), MAX_VERIFIED_NESTED_CALLS)
        except ModelError as error:
            return str(error)
        return None

    def exact_session(self, with_library: bool) -> Session:
        """Open the graph as it is written, with onnxruntime's rewrites off and draws seeded."""
        if self.is_random or self.fan_out:
            return self.edited_session(lambda proto: None, with_library)
        return Session(self.source, with_library=with_library, libraries=self.libraries)

    def rewritten_session(self, with_library: bool) -> Session:
        """Open it as users do, with onnxruntime's rewrites on."""
        return Session(
            self.source, with_library=with_library, libraries=self.libraries, rewrites=True
        )

    def session_of(self, variant: onnx.ModelProto, with_library: bool = True) -> Session:
        """Open an edited copy of the model, which is used up."""
        return Session(variant, with_library=with_library, libraries=self.libraries, is_own=True)

    def watched_session(self) -> Session:
        """Open it with the further outputs that `pieces` reads, if it needs any."""
        if self.pieces.any_watched:
            return self.edited_session(self.pieces.watch)
        return self.exact_session(with_library=True)

    def edited_session(
        self, edit: Callable[[onnx.ModelProto], None], with_library: bool = True
    ) -> Session:
        if self.fan_out:
            raise ModelError(self.fan_out)
        proto = files.as_proto(self.source)
        proto = protos.copy_of(proto) if proto is self.source else proto
        if self.is_random:
            _seed(proto)
        edit(proto)
        return self.session_of(proto, with_library)


def _draws(op_type: str, inputs: int) -> bool:
    return op_type in ops_with(Trait.DRAWS) or (op_type == "Dropout" and inputs == 3)


def _seed(model: onnx.ModelProto) -> None:
    """Seed each draw. onnxruntime's global seed is mixed with node numbers, which differ."""
    for node in protos.nodes(model):
        if _draws(node.op_type, len(node.input)) and all(a.name != "seed" for a in node.attribute):
            seed = 1 if node.op_type == "Dropout" else 1.0
            node.attribute.append(onnx.helper.make_attribute("seed", seed))
