"""Bounds past which a call is refused at once, rather than left to exhaust the machine."""

MAX_OUTPUTS = 100_000
"""Pieces of one split."""

MAX_NESTING = 30
"""Subgraphs inside subgraphs, or functions calling functions. Protobuf parses little more."""

MAX_MADE_UP_BYTES = 8 * 2**30
"""The inputs made up for one run, in all."""

MAX_NESTED_CALLS, MAX_VERIFIED_NESTED_CALLS = 200_000, 20_000
"""Calls that functions make in one run. onnxruntime's loading time grows with their square."""

MAX_FUNCTION_COPIES = 10_000
"""Copies of functions, one for each set of split attributes that their callers pass."""
