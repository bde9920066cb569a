"""Nanoseconds for each unit of work that the ops count. `benchmarks/rules.py batch` fits them."""

NANOSECONDS = {
    "node": 410.0,
    "view": 563.0,
    "broadcasting node": 366.0,
    "slice node": 283.0,
    "transpose node": 1140.0,
    "product node": 520.0,
    "reducing node": 562.0,
    "kernel node": 2030.0,
    "piece": 297.0,
    "joined part": 97.7,
    "byte": 0.0286,
    "far byte": 0.00855,
    "run": 2.59,
    "lone element": 1.02,
    "far run": 0.791,
    "moved run": 7.81,
    "inward run": 2.19,
    "sliced run": 4.7,
    "gathered row": 9.0,
    "swapped element": 0.086,
    "scattered element": 4.0,
    "far swap": 0.641,
    "span": 12.9,
    "scalar element": 0.191,
    "slow element": 3.74,
    "divided element": 0.113,
    "selected element": 0.49,
    "curved element": 0.207,
    "product": 133.0,
    "multiplication": 0.0145,
    "product row": 2.7,
    "bias row": 0.79,
    "distant byte": 0.0422,
    "far part byte": 0.0421,
    "softmax row": 17.4,
    "softmax element": 0.607,
    "weight": 0.0804,
    "packed element": 0.102,
    "unfolded element": 0.3,
    "reduced row": 2.1,
    "reduced element": 0.24,
    "normalized row": 21.8,
    "normalized element": 0.6,
    "sorted row": 15.0,
    "sorted element": 5.0,
    "kernel row": 0.802,
    "kernel product": 0.0198,
}


_LAUNCH = 5000.0
_ON_THE_HOST = ("view", "broadcasting node", "piece", "joined part")
_CARD_OVER_CORE = 100

ON_A_CARD = {
    kind: rate if kind in _ON_THE_HOST else _LAUNCH if "node" in kind else rate / _CARD_OVER_CORE
    for kind, rate in NANOSECONDS.items()
}
"""Estimates, of which none is measured: each node is a launch, and its work is nearly free."""
