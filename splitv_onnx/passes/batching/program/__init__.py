"""A program on paper: its shapes, its terms, their order, and the nodes that they become."""
