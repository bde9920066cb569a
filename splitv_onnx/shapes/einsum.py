"""Reading an Einsum's equation."""

from collections import Counter
from collections.abc import Sequence

Labels = list[str]


def read_equation(equation: str, ranks: Sequence[int]) -> tuple[list[Labels], Labels]:
    """Give a label for each axis of each operand, and of the result. Raise ValueError if unfit.

    The axes of an ellipsis are labelled by their distance from its end, as they broadcast.
    """
    left, arrow, right = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    spans = [rank - len(t.replace("...", "")) for t, rank in zip(terms, ranks, strict=True)]
    if not arrow:
        counts = Counter(filter(str.isalpha, left))
        right = "..." + "".join(sorted(label for label in counts if counts[label] == 1))
    operands = [_labels(term, span) for term, span in zip(terms, spans, strict=True)]
    result = _labels(right, max(spans))
    if len(set(result)) < len(result) or not set(result) <= {x for each in operands for x in each}:
        raise ValueError(f"the result of '{equation}' does not follow from its operands")
    return operands, result


def _labels(term: str, span: int) -> Labels:
    before, ellipsis, after = term.partition("...")
    if span < 0 or (span and not ellipsis) or not all(map(str.isalpha, before + after)):
        raise ValueError(f"'{term}' does not fit its tensor's rank")
    return [*before, *(str(distance) for distance in range(span, 0, -1)), *after]
