"""Our own ops: a table of them, and one module each."""
