"""The rule `batch`: parallel branches become one, with a lane axis.

`regions` finds the lanes, `packing` turns them into a program of `terms` by the table in `ops`,
`choosing` keeps the program that `costs` finds cheapest, and `writing` puts it into the graph.
"""
