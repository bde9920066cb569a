"""Nanoseconds for each unit of work that the ops count. `benchmarks/rules.py batch` fits them."""

NANOSECONDS = {
    "node": 403.0,
    "view": 563.0,
    "broadcasting node": 349.0,
    "slice node": 233.0,
    "transpose node": 962.0,
    "product node": 460.0,
    "reducing node": 560.0,
    "kernel node": 2000.0,
    "piece": 278.0,
    "joined part": 145.0,
    "byte": 0.0326,
    "far byte": 0.00555,
    "run": 2.76,
    "lone element": 1.03,
    "far run": 0.606,
    "moved run": 5.3,
    "inward run": 2.27,
    "sliced run": 5.25,
    "gathered row": 9.09,
    "missed row": 36.0,
    "swapped element": 0.0861,
    "scattered element": 4.0,
    "far swap": 0.587,
    "span": 12.1,
    "scalar element": 0.136,
    "slow element": 3.95,
    "divided element": 0.175,
    "selected element": 0.214,
    "curved element": 0.165,
    "product": 145.0,
    "multiplication": 0.0139,
    "product row": 2.38,
    "bias row": 0.575,
    "distant byte": 0.0309,
    "far part byte": 0.0287,
    "softmax row": 17.5,
    "softmax element": 0.557,
    "weight": 0.079,
    "packed element": 0.101,
    "unfolded element": 0.3,
    "reduced row": 2.25,
    "reduced element": 0.252,
    "normalized row": 22.2,
    "normalized element": 0.699,
    "sorted row": 15.0,
    "sorted element": 5.0,
    "kernel row": 0.765,
    "kernel product": 0.0189,
}
CALL, INPUT = 7000.0, 1500.0
"""What Python takes for a run of a whole model, and for each of its inputs."""

_ON_THE_HOST = ("view", "broadcasting node", "piece", "joined part")
CALLS = {kind for kind in NANOSECONDS if "node" in kind or kind in _ON_THE_HOST}
"""The kinds that do not grow with a tensor."""

_LAUNCH = 5000.0
_CARD_OVER_CORE = 100

ON_A_CARD = {
    kind: rate if kind in _ON_THE_HOST else _LAUNCH if kind in CALLS else rate / _CARD_OVER_CORE
    for kind, rate in NANOSECONDS.items()
}
"""Estimates, of which none is measured: each node is a launch, and its work is nearly free."""
