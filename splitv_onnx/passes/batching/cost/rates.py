"""Nanoseconds for each unit of work that the ops count. `benchmarks/rules.py batch` fits them."""

NANOSECONDS = {
    "node": 425.0,
    "view": 588.0,
    "broadcasting node": 409.0,
    "slice node": 320.0,
    "transpose node": 1260.0,
    "product node": 575.0,
    "reducing node": 542.0,
    "kernel node": 2110.0,
    "piece": 319.0,
    "joined part": 81.6,
    "byte": 0.0305,
    "far byte": 0.0114,
    "run": 2.67,
    "lone element": 1.09,
    "far run": 0.987,
    "moved run": 6.16,
    "inward run": 2.22,
    "sliced run": 4.84,
    "gathered row": 9.28,
    "swapped element": 0.0829,
    "scattered element": 4.0,
    "far swap": 0.693,
    "span": 14.5,
    "scalar element": 0.213,
    "slow element": 3.87,
    "selected element": 0.13,
    "curved element": 0.227,
    "product": 130.0,
    "multiplication": 0.0154,
    "product row": 2.81,
    "bias row": 1.02,
    "distant byte": 0.0557,
    "far part byte": 0.0618,
    "softmax row": 18.1,
    "softmax element": 0.667,
    "weight": 0.082,
    "packed element": 0.104,
    "unfolded element": 0.3,
    "reduced row": 2.21,
    "reduced element": 0.234,
    "normalized row": 22.3,
    "normalized element": 0.569,
    "sorted row": 15.0,
    "sorted element": 5.0,
    "kernel row": 0.832,
    "kernel product": 0.0213,
}


_LAUNCH = 5000.0
_ON_THE_HOST = ("view", "broadcasting node", "piece", "joined part")
_CARD_OVER_CORE = 100

ON_A_CARD = {
    kind: rate if kind in _ON_THE_HOST else _LAUNCH if "node" in kind else rate / _CARD_OVER_CORE
    for kind, rate in NANOSECONDS.items()
}
"""Estimates, of which none is measured: each node is a launch, and its work is nearly free."""
