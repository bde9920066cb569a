"""Nanoseconds for each unit of work that the ops count. `benchmarks/rules.py batch` fits them."""

NANOSECONDS = {
    "node": 729.0,
    "view": 483.0,
    "broadcasting node": 224.0,
    "slice node": 605.0,
    "transpose node": 1910.0,
    "product node": 1090.0,
    "reducing node": 266.0,
    "kernel node": 2260.0,
    "piece": 400.0,
    "joined part": 63.2,
    "byte": 0.0202,
    "far byte": 0.0323,
    "run": 1.86,
    "lone element": 1.6,
    "far run": 1.34,
    "moved run": 11.0,
    "inward run": 2.3,
    "sliced run": 4.64,
    "gathered row": 8.33,
    "swapped element": 0.0688,
    "scattered element": 4.0,
    "far swap": 0.944,
    "span": 23.7,
    "scalar element": 0.243,
    "slow element": 3.94,
    "selected element": 0.211,
    "curved element": 0.285,
    "product": 107.0,
    "multiplication": 0.0253,
    "product row": 5.4,
    "bias row": 2.76,
    "distant byte": 0.13,
    "far part byte": 0.23,
    "softmax row": 138.0,
    "softmax element": 2.15,
    "weight": 0.0469,
    "packed element": 0.158,
    "unfolded element": 0.3,
    "reduced row": 2.02,
    "reduced element": 0.112,
    "normalized row": 37.6,
    "normalized element": 0.529,
    "sorted row": 15.0,
    "sorted element": 5.0,
    "kernel row": 1.15,
    "kernel product": 0.0242,
}


_LAUNCH = 5000.0
_ON_THE_HOST = ("view", "broadcasting node", "piece", "joined part")
_CARD_OVER_CORE = 100

ON_A_CARD = {
    kind: rate if kind in _ON_THE_HOST else _LAUNCH if "node" in kind else rate / _CARD_OVER_CORE
    for kind, rate in NANOSECONDS.items()
}
"""Estimates, of which none is measured: each node is a launch, and its work is nearly free."""
