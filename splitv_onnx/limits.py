"""Bounds past which a call is refused at once, rather than left to exhaust the machine."""

MAX_OUTPUTS = 100_000
"""Pieces of one split."""

MAX_NESTING = 30
"""Subgraphs inside subgraphs, or functions calling functions. Protobuf parses little more."""

MAX_MADE_UP_BYTES = 8 * 2**30
"""The inputs made up for one run, in all."""
