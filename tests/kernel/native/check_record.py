"""Compare what engine_test recorded with numpy's slices, on a machine that may be of another kind."""

import sys
from collections import Counter
from pathlib import Path

import numpy as np

checked = Counter()
with Path(sys.argv[1]).open("rb") as record:
    while header := record.readline():
        isa, *numbers = header.decode().split()
        rows, row_bytes, *pieces = map(int, numbers)
        x = np.frombuffer(record.read(rows * row_bytes), np.uint8).reshape(rows, row_bytes)
        for offset, width in zip(pieces[::2], pieces[1::2], strict=True):
            if record.read(rows * width) != x[:, offset : offset + width].tobytes():
                sys.exit(f"the piece at {offset} differs from numpy's in: {header.decode()}")
        checked[isa] += 1
if not checked:
    sys.exit("the record is empty")
for isa, count in checked.items():
    print(f"{isa}: {count} cases match numpy")
