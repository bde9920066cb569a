"""Showing text that came from a model."""

from collections.abc import Sequence


def printable(text: object) -> str:
    """Escape whatever a terminal would act on or hide, line breaks included."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def one_line(error: object, limit: int = 400) -> str:
    """Flatten another library's message so that it can be quoted in ours."""
    line = " ".join(str(error).split())
    return line if len(line) <= limit else line[:limit] + "..."


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def some_of(names: Sequence[str], limit: int = 5) -> str:
    """List the first few names, and count the others."""
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more


def table(rows: Sequence[Sequence[object]]) -> str:
    """Align cells in columns."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
