"""Writing columns as nodes, all alike ones at once. The nodes stay on paper until they are chosen."""
