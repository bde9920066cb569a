"""Seeded random stacks of layers with splits in them, spelled as exporters do."""

import numpy as np
from bag_loops import counted_loop, stacked, while_loop
from graphs import noise, parse


class RandomLayers:
    """Each unit reads the value `x@` and gives `x#`, of 32 channels."""

    shape = (64, 32, 2, 2)

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.body, self.weights, self.count = "x_0 = Neg(x) ", {}, 0
        self.has_bags = self.random.random() < 0.2
        units = [self.shuffle, self.convolution, self.fields, self.einsum, self.dense, self.clutter]
        for _ in range(self.random.integers(1, 5)):
            self.count += 1
            text, weights = self.pick(units)()
            self.body += (
                text.replace("#", f"_{self.count}").replace("@", f"_{self.count - 1}") + " "
            )
            self.weights |= {f"{name}_{self.count}": array for name, array in weights.items()}

    def pick(self, options):
        return options[self.random.integers(len(options))]

    def noise(self, *shape):
        return noise(*shape, seed=self.random.integers(1000)) / np.float32(np.sqrt(max(shape)))

    def shuffle(self):
        groups, cut = self.pick([2, 4]), self.pick([8, 16])
        text = """a# = Relu(x@) b# = Tanh(x@) j# = Concat <axis = 1> (a#, b#) g# = Reshape(j#, grouped#)
            t# = Transpose <perm = [0, 2, 1, 3, 4]> (g#) f# = Reshape(t#, flat#)
            p#, q# = Split <axis = 1> (f#, sizes#) c# = Conv(p#, v#) d# = Conv(q#, w#) x# = Add(c#, d#)"""
        return text, {
            "grouped": [-1, groups, 64 // groups, 2, 2],
            "flat": [-1, 64, 2, 2],
            "sizes": [groups * cut // 2, 64 - groups * cut // 2],
            "v": self.noise(32, groups * cut // 2, 1, 1),
            "w": self.noise(32, 64 - groups * cut // 2, 1, 1),
        }

    def convolution(self):
        activation = self.pick(["h# = Relu(c#)", "g# = Sigmoid(c#) h# = Mul(c#, g#)"])
        text = f"""c# = Conv(x@, w#, b#) {activation}
            p#, q# = Split <axis = 1, num_outputs = 2> (h#) x# = Sub(p#, q#)"""
        return text, {"w": self.noise(64, 32, 1, 1), "b": self.noise(64)}

    def fields(self):
        count = self.pick([4, 8, 16])
        edges = np.sort(self.random.choice(np.arange(1, 128), count - 1, replace=False))
        sizes = np.diff([0, *edges, 128])
        layer = self.pick(["h$ = Gemm(p$, w$, b$)", "m$ = MatMul(p$, w$) h$ = Add(b$, m$)"])
        pieces, results = (", ".join(f"{letter}{k}_#" for k in range(count)) for letter in "pr")
        text, weights = f"f# = Flatten(x@) {pieces} = Split <axis = 1> (f#, sizes#) ", {}
        for k, size in enumerate(sizes):
            text += f"{layer} r$ = Relu(h$) ".replace("$", f"{k}_#")
            weights |= {
                f"w{k}_": self.noise(size, 128 // count),
                f"b{k}_": self.noise(128 // count),
            }
        text += f"j# = Concat <axis = 1> ({results}) s# = Shape(x@) x# = Reshape(j#, s#)"
        return text, {"sizes": sizes, **weights}

    def einsum(self):
        equation = self.pick(["ncij,jk->ncik", "ncij,kj->ncik", "ncij,ki->nckj"])
        return f'x# = Einsum <equation = "{equation}"> (x@, w#)', {"w": self.noise(2, 2)}

    def dense(self):
        text = "m# = MatMul(x@, w#) a# = Add(m#, b#) g# = Sigmoid(a#) x# = Mul(a#, g#)"
        return text, {"w": self.noise(2, 2), "b": self.noise(2)}

    def clutter(self):
        text = """i# = Identity(x@) n# = Shape <start = 1, end = 2> (i#) s# = Slice(i#, zero#, n#, one#)
            a# = Tanh(s#) b# = Tanh(x@) x# = Mul(a#, b#)"""
        return text, {"zero": [0], "one": [1]}

    def feeds(self, batch):
        feeds = {"x": noise(batch, *self.shape[1:])}
        bags = {"ids": np.arange(12).reshape(2, 6) % 5, "offsets": np.array([[0, 2, 3], [0, 1, 5]])}
        return feeds | bags if self.has_bags else feeds

    def model(self):
        shape = "float[n, 32, 2, 2]"
        text = f"g ({shape} x) => ({shape} out) {{ {self.body} out = Neg(x_{self.count}) }}"
        model = parse(text, **self.weights)
        if self.has_bags:
            loop = (counted_loop, while_loop)[self.count % 2]
            bags = stacked([loop("sum", False)] * 2)
            for part in ("input", "output", "node", "initializer"):
                getattr(model.graph, part).extend(getattr(bags.graph, part))
        return model
