"""Finding the regions of a graph, and the cheapest way to write each."""
