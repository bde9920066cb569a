"""Make a model faster: remove needless splits, and run parallel branches as one."""

import argparse
import dataclasses

import onnx_ir as ir

from splitv_onnx import files, progress
from splitv_onnx.checking.per_request import RequestRows
from splitv_onnx.checking.verification import SourceCannotRun
from splitv_onnx.cli import arguments, inputs, mindir, rewriting
from splitv_onnx.cli.console import say
from splitv_onnx.domain.table import our_nodes
from splitv_onnx.errors import UnavailableError, VerificationError
from splitv_onnx.passes.converting import ConvertPass
from splitv_onnx.passes.optimizer import RULE_NAMES, OptimizePass
from splitv_onnx.passes.results import RewriteResult
from splitv_onnx.passes.rewrite.report import Counts
from splitv_onnx.passes.rules.ranking.per_request import PerRequest
from splitv_onnx.runtime import sessions
from splitv_onnx.timing import short_run


def declare(parser: argparse.ArgumentParser) -> None:
    rewriting.declare(parser)
    inputs.declare_provider(parser, "what to optimize for; cuda works without a card too")
    parser.add_argument(
        "--per-request",
        metavar="NAME",
        action="append",
        default=[],
        help="an input that is the same in every row, such as a user's features; the result takes "
        "just one row of it. Takes lists and globs, like 'user_*,hour'",
    )
    parser.add_argument(
        "--measure",
        action="store_true",
        help="choose the rewrites by timing them on this machine, and not by estimates",
    )
    parser.add_argument(
        "--skip",
        metavar="RULE",
        action="append",
        default=[],
        help=f"leave out a rule: {', '.join(RULE_NAMES)}",
    )


def execute(options: argparse.Namespace) -> int:
    mover = ConvertPass(None, options.opset)
    files.model_destination(options.output)
    is_for_card = options.provider == "cuda"
    if is_for_card and options.measure and (problem := sessions.card_problem()):
        raise UnavailableError(f"--measure needs a card, so leave it out, or mend this: {problem}")
    source: files.ModelSource = options.model
    if files.is_mindir(options.model):
        source, options.shape = mindir.to_optimize(options)
    model = files.load(source)
    names = [str(value.name) for value in model.graph.inputs]
    patterns = [name for text in options.per_request for name in arguments.parse_names(text, names)]
    with progress.step("optimizing"):
        stored = Counts.of_nodes(model)
        moved = mover(model) if options.opset is not None else None
        rows = RequestRows.of(model, [v.name for v in PerRequest.find(model, patterns).rows])
        given = rewriting.read_inputs(options, model, rows)
        step = OptimizePass(
            options.target,
            skip=[name for text in options.skip for name in text.replace(",", " ").split()],
            shapes=rows.source_shapes(*given),
            measure=options.measure,
            provider=options.provider,
            per_request=patterns,
            libraries=options.library,
        )
        result = _in_all(moved, step(model))
    step.report.before = dataclasses.replace(step.report.before, **stored)
    step.report.notes[:0] = mover.changes
    print(step.report)
    lacks_card = is_for_card and not options.no_verify and _lacks_card(model)
    provider = sessions.CPU if lacks_card else sessions.PROVIDERS[options.provider]
    times: list[str] = []

    def time(pair: rewriting.Pair, seconds: float) -> None:
        if not result.modified:
            times.append("not timed: nothing changed, so the speed is the same")
        elif not lacks_card:
            lines, is_loss = short_run.before_and_after(*pair, given, seconds, rows, provider)
            times.extend([*lines, _advice(options)] if is_loss else lines)

    try:
        rewriting.verify_and_save(result, source, options, given, rows, provider, time)
    except VerificationError as error:
        if isinstance(error, SourceCannotRun) or not step.report.fired:
            raise
        cure = "loosen --tolerance, or leave" if options.tolerance is not None else "leave"
        raise VerificationError(
            f"{error}. Nothing was written; {cure} out one of the rules that fired, as with "
            f"--skip {step.report.fired.most_common()[-1][0]}"
        ) from error
    if lacks_card:
        times.append(
            "not run on a card, and not timed: none can be used here; "
            f"`splitv-onnx run {options.output} --provider cuda` says why"
        )
    for line in times:
        say(line)
    return 0


def _in_all(first: RewriteResult | None, last: RewriteResult) -> RewriteResult:
    if first is None:
        return last
    modified, is_exact = first.modified or last.modified, first.is_exact and last.is_exact
    return RewriteResult(last.model, modified, first.repairs + last.repairs, is_exact)


def _lacks_card(result: ir.Model) -> bool:
    return bool(sessions.card_problem(needs_kernel=bool(our_nodes(result))))


def _advice(options: argparse.Namespace) -> str:
    if options.measure:
        return "the result is slower: keep your original model, or leave out a rule with --skip"
    if options.shape or options.input:
        return "the result is slower: optimize your original with --measure, or keep it as it is"
    return (
        "the result is slower at some sizes: if you serve those, optimize your original with that "
        "--shape and with --measure, or keep it as it is"
    )
