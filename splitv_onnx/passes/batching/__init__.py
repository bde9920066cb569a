"""The work of the rule `batch`: parallel branches become one, with a lane axis.

Imports point down this list. docs/architecture.md has a glossary, and follows one region through.

    search    finds the regions, and tries ways to write each
    ops       one class an op: its match, its writing and its cost
    sinks     where lanes end
    lanes     the view of the graph, steps and groups, and how lanes lie in a tensor
    cost      the time that terms take
    program   terms, their order, and the nodes that they become
"""
