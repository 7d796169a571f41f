"""Small models around one group each, with that group's tiling."""

from dataclasses import dataclass

import numpy as np
import onnx

from tests.reference.harness import make_model, node, noise


@dataclass
class Case:
    """The group has `steps`, and ends with the last step of that name."""

    model: onnx.ModelProto
    feed: dict
    last: str
    steps: int
    tiling: str


def with_weights(nodes, feed, weights):
    used = {name for it in nodes for name in it.input}
    return make_model(nodes, feed, {k: v for k, v in weights.items() if k in used}, opset=20), feed


def layer(*shape, seed):
    """Weights that keep their input's scale."""
    values = noise(*shape, seed=seed)
    return values / (values.size / shape[0]) ** 0.5


def block(shape, hidden, tile, taps=3, end="project", expands=True, act="Relu", gain=1, **window):
    """An inverted residual block, between layers that make its input and output fp16."""
    channels = shape[1] if expands else hidden
    window.setdefault("pads", [taps // 2 * window.get("dilations", [1])[0]] * 4)
    nodes = [node("Conv", "x first", "input")]
    if expands:
        nodes += [node("Conv", "input up up_bias", "expanded"), node(act, "expanded", "wide")]
    source = "wide" if expands else "input"
    nodes += [
        node("Conv", f"{source} filter filter_bias", "filtered", group=hidden, **window),
        node("HardSwish", "filtered", "active"),
    ]
    last, ending = {
        "nothing": ("filtered", [node("MaxPool", "active", kernel_shape=[1, 2])]),
        "project": ("thin", [node("Conv", "active down", "thin"), node("Conv", "thin last")]),
        "output": ("y", [node("Conv", "active odd")]),
        "add": (
            "thin",
            [
                node("Conv", "active down down_bias", "thin"),
                node("Add", "thin input", "sum"),
                node("Conv", "sum last"),
            ],
        ),
        "gate": ("mean", [node("GlobalAveragePool", "active", "mean"), node("Mul", "active mean")]),
        "mean": ("mean", [node("GlobalAveragePool", "active", "mean"), node("Conv", "mean down")]),
    }[end]
    thin = -(-channels // 8) * 8
    weights = {
        "first": layer(channels, shape[1], 1, 1, seed=0),
        "up": gain * layer(hidden, channels, 1, 1, seed=1),
        "up_bias": noise(hidden, seed=2),
        "filter": layer(hidden, 1, taps, taps, seed=3),
        "filter_bias": noise(hidden, seed=4),
        "down": layer(thin, hidden, 1, 1, seed=5),
        "down_bias": noise(thin, seed=6),
        "last": noise(5, thin, 1, 1, seed=7),
        "odd": layer(21, hidden, 1, 1, seed=9),
    }
    model = with_weights(nodes + ending, {"x": noise(*shape, seed=8)}, weights)
    return Case(*model, last, 1 + expands + (end != "nothing"), f"bottleneck tile {tile}")


def gated(shape, hidden, steps, tile, projects=0, order="input gate", act="Identity", by="gate"):
    """A squeeze-and-excitation block. Its gate is a step of its own only on a large image."""
    nodes = [
        node("Conv", "x first", "input"),
        node("GlobalAveragePool", "input", "mean"),
        node("Conv", "mean squeeze squeeze_bias", "thin"),
        node("Softplus", "thin", "hidden"),
        node("Conv", "hidden excite excite_bias", "wide"),
        node("HardSigmoid", "wide", "gate"),
        node("Mul", order, "product"),
        node(act, "product", "scaled"),
    ]
    if projects:
        nodes += [node("Conv", "scaled down down_bias", "narrow")]
    nodes += [node("MaxPool", nodes[-1].output[0], kernel_shape=[1, 2])]
    channels = shape[1]
    weights = {
        "first": layer(channels, channels, 1, 1, seed=0),
        "squeeze": layer(hidden, channels, 1, 1, seed=1),
        "squeeze_bias": noise(hidden, seed=2),
        "excite": layer(channels, hidden, 1, 1, seed=3),
        "excite_bias": noise(channels, seed=4),
        "down": layer(projects or 1, channels, 1, 1, seed=7),
        "down_bias": noise(projects, seed=8),
    }
    feed = {"x": noise(*shape, seed=5) + 2 * noise(shape[0], channels, 1, 1, seed=6)}
    last = "narrow" if projects else "wide|product|scaled"
    return Case(*with_weights(nodes, feed, weights), last, steps, f"{by} tile {tile}")


def scaled(shape, projects, tile):
    """The scaling and the projection alone. The tile's warps are for a block of four."""
    return gated(shape, 32, 2, tile, projects, by="scaled_gather")


def decoded(images, sides, bins, anchors, tile, order=None):
    """A detector's box sides. With an order, they are spelt as in YOLO's exports, around a softmax
    on a tensor with its axes in that order."""
    nodes = [
        node("Conv", "x first", "fine"),
        node("Conv", "x second", "coarse"),
        node("Reshape", "fine flat", "fine_anchors"),
        node("Reshape", "coarse flat", "coarse_anchors"),
        node("Concat", "fine_anchors coarse_anchors", "logits", axis=2),
        node("Reshape", "logits shape", "binned"),
    ]
    if order:
        nodes += [
            node("Transpose", "binned", "turned", perm=order),
            node("Softmax", "turned", "shares", axis=order.index(2)),
            node("Transpose", "shares", "back", perm=[order.index(it) for it in (0, 2, 1, 3)]),
            node("Conv", "back filter", "mean"),
        ]
    else:
        nodes += [
            node("Softmax", "binned", "shares", axis=2),
            node("Mul", "shares positions", "terms"),
            node("ReduceSum", "terms axes", "mean", keepdims=0),
        ]
    positions = np.arange(bins, dtype=np.float32) / 2 - 1
    weights = {
        "first": 3 * layer(sides * bins, 8, 1, 1, seed=0),
        "second": layer(sides * bins, 8, 1, anchors - 1, seed=3),
        "flat": np.array([0, 0, -1]),
        "shape": np.array([images, sides, bins, anchors]),
        "filter": positions.reshape(1, bins, 1, 1),
        "positions": positions.reshape(bins, 1),
        "axes": np.array([2]),
        "centres": noise(anchors, seed=1),
    }
    nodes += [node("Sub", "centres mean")]
    model = with_weights(nodes, {"x": noise(images, 8, 1, anchors - 1, seed=2)}, weights)
    return Case(*model, "mean", 2, f"soft_argmax tile {tile}")


def stacked(shape, layers, tile, converts=False, adds=False, is_output=False):
    """Each layer is its columns, or 0 for a max pool, and then its taps, stride and padding."""
    nodes, source, channels = [], "x", shape[1]
    weights = {"first": layer(channels, channels, 1, 1, seed=0)}
    if not converts:
        nodes, source = [node("Conv", "x first", "input")], "input"
    for at, (columns, taps, stride, pad) in enumerate(layers):
        last, window = f"l{at}", {"strides": [stride] * 2, "pads": [pad] * 4}
        if not columns:
            nodes += [node("MaxPool", source, source := last, kernel_shape=[taps] * 2, **window)]
            continue
        weights |= {f"w{at}": layer(columns, channels, taps, taps, seed=at + 1)}
        weights |= {f"b{at}": noise(columns, seed=at + 5)}
        nodes += [node("Conv", f"{source} w{at} b{at}", last, **window)]
        nodes += [node("LeakyRelu", last, source := f"a{at}", alpha=0.2 + at / 10)]
        channels = columns
    if adds:
        nodes += [node("Add", f"{source} input", source := "sum")]
    nodes += [node("Identity", source) if is_output else node("Conv", f"{source} end")]
    weights["end"] = layer(3, channels, 1, 1, seed=9)
    model = with_weights(nodes, {"x": noise(*shape, seed=10)}, weights)
    return Case(*model, last, len(layers) + converts, f"stack tile {tile} specialized")


def row_wise(rows, widths, form, tile, norm="LayerNormalization", shares_norm=False):
    """`form` has a letter for each layer: a norm, a product, or a product that adds a residual."""
    nodes, source = [node("MatMul", "x first", "input")], "input"
    weights, width, rest = {"first": layer(widths[0], 8, seed=0).T}, widths[0], list(widths[1:])
    for at, letter in enumerate(form):
        last = f"l{at}"
        if letter == "n":
            weights |= {"gain": noise(width, seed=1), "shift": noise(width, seed=2)}
            has_gain = norm == "LayerNormalization"
            nodes += [node(norm, source + " gain shift" * has_gain, source := last)]
            continue
        weights |= {f"w{at}": layer(rest[0], width, seed=at + 3), f"b{at}": noise(rest[0], seed=at)}
        nodes += [node("Gemm", f"{source} w{at} b{at}", last, transB=1)]
        after = ("Add", f"{last} input") if letter == "r" else ("Gelu", last)
        nodes += [node(*after, source := f"a{at}")]
        width = rest.pop(0)
    if shares_norm:
        weights["again"] = layer(width, widths[0], seed=8).T
        nodes += [
            node("MatMul", "l0 again", "more"),
            node("Concat", f"{source} more", source := "both", axis=1),
        ]
    nodes += [node("Identity", source)]
    model = with_weights(nodes, {"x": noise(rows, 8, seed=9)}, weights)
    return Case(*model, last, len(form), f"feed_forward tile {tile} specialized")


# Between them, every row of the manual's table of groups.
FORMS = {
    "residual": block((2, 24, 6, 11), 72, "33x32 width 4", end="add"),
    "sliced": block((1, 40, 9, 10), 40, "40x16 width 7", 5, "add", act="Sigmoid"),
    "strided": block((1, 13, 12, 14), 48, "28x16", strides=[2, 2], pads=[0, 0, 1, 1]),
    "unexpanded": block((3, 8, 4, 9), 24, "5x32 width 2", 5, expands=False, strides=[2, 2]),
    "dilated": block((1, 72, 7, 13), 40, "39x32 width 9", 5, "nothing", dilations=[2, 2]),
    "split": block((1, 16, 5, 7), 136, "14x16 width 3 splits 3 flagged", end="add"),
    "head": block((2, 8, 4, 6), 96, "12x32 splits 2", end="output"),
    "gated": block((2, 16, 7, 7), 56, "1x32", 5, "gate"),
    "averaged": block((2, 8, 19, 14), 24, "1x16 width 8 splits 4 flagged", 3, "mean", False),
    "gate": gated((2, 200, 3, 5), 19, 2, "5x48"),
    "gate_apart": gated((1, 88, 60, 61), 6, 3, "250x16", act="Relu"),
    "gate_projected": gated((2, 72, 50, 40), 32, 4, "100x32", 24, "gate input"),
    "gate_split": gated((1, 200, 5, 7), 20, 2, "16x32 splits 4 flagged", 44),
    "gate_given": gated((1, 88, 60, 61), 6, 2, "120x16", 16, act="Tanh"),
    "scaled": scaled((1, 88, 60, 61), 20, "64x32 warps 2x1x2 stages 3"),
    "scaled_split": scaled((2, 200, 40, 32), 40, "32x32 warps 2x2x1 stages 2 splits 2"),
    "sides": decoded(2, 4, 16, 75, "3x40"),
    "yolo_sides": decoded(1, 4, 16, 200, "1x128", [0, 2, 1, 3]),
    "turned_sides": decoded(2, 3, 17, 50, "5x16", [0, 3, 1, 2]),
    "stem": stacked((2, 3, 22, 28), [(32, 7, 2, 3), (0, 3, 2, 1)], "21x32 width 4", True),
    "pair": stacked((1, 24, 9, 11), [(40, 3, 1, 1), (24, 3, 1, 1)], "44x32 width 5", adds=True),
    "fire": stacked(
        (1, 16, 13, 9), [(0, 3, 2, 0), (8, 1, 1, 0), (21, 3, 1, 1)], "8x16", is_output=True
    ),
    "normed": row_wise(21, [72, 40], "np", "16x16", shares_norm=True),
    "transformer": row_wise(40, [48, 200, 48], "npr", "32x32 splits 4 flagged"),
    "post_norm": row_wise(19, [104, 104], "rn", "16x112"),
    "classifier": row_wise(5, [64, 21], "pn", "5x32", "Softmax"),
}


def outputs_along(side, taps, stride, pads, dilation=1):
    return (side + pads - (taps - 1) * dilation - 1) // stride + 1


def random_rectangle(random, images, height, width):
    rows = random.choice([it for it in range(1, height + 1) if images == 1 or height % it == 0])
    return rows * width, random.randint(1, width)


def random_splits(random, depth):
    """Each takes whole depth tiles."""
    tiles = -(-depth // 64)
    splits = -(-tiles // random.randint(1, tiles))
    return f"splits {splits}" + " flagged" * (splits > 1 and random.random() < 0.6)


def random_block(random):
    pick = random.choice
    taps, (stride, dilation) = pick([3, 5]), pick([(1, 1), (2, 1), (1, 2)])
    end = pick(["nothing", "project", "output", "gate", "mean"])
    pads = [random.randrange(taps) for _ in range(4)]
    shape = pick([1, 1, 2]), random.randint(1, 70), random.randint(9, 14), random.randint(11, 16)
    height, width = (
        outputs_along(side, taps, stride, pads[at] + pads[at + 2], dilation)
        for at, side in enumerate(shape[2:])
    )
    hidden, columns = 8 * random.randint(2, 12), 16 * random.randint(1, 2)
    rows, across = random_rectangle(random, shape[0], height, width)
    tile = f"{rows}x{columns} width {across}"
    if end in ("gate", "mean"):
        tile = f"1x{columns}" + pick(["", " splits 2", " splits 2 flagged"]) * (height * width > 64)
    elif end != "nothing":
        tile += f" {random_splits(random, hidden)}"
    window = {"pads": pads, "strides": [stride] * 2, "dilations": [dilation] * 2}
    return block(
        shape, hidden, tile, taps, end, end == "nothing" or random.random() < 0.7, **window
    )


def random_gate(random):
    shape = (
        random.randint(1, 2),
        8 * random.randint(1, 24),
        random.randint(2, 6),
        random.randint(2, 7),
    )
    projects = random.choice([0, random.randint(1, 70)])
    tile = f"{shape[3] * random.choice([1, shape[2]])}x{16 * random.randint(1, 3)}"
    tile += f" {random_splits(random, shape[1])}" * bool(projects)
    steps = random.randint(2, 3) if projects else 2
    act = random.choice(["Identity", "Relu"])
    return gated(shape, random.randint(1, 50), steps, tile, projects, act=act)


def random_stack(random):
    converts = random.random() < 0.3
    channels = random.randint(2, 4) if converts else 8 * random.randint(1, 4)
    shape = random.randint(1, 2), channels, random.randint(16, 22), 2 * random.randint(8, 11)
    layers, (height, width) = [], shape[2:]
    for at in range(random.randint(2 - converts, 3)):
        is_pool = at > 0 and random.random() < 0.25
        taps, stride = random.randint(1 + is_pool, 3), random.choice([1, 1, 2])
        layers.append(
            (0 if is_pool else 8 * random.randint(1, 5), taps, stride, random.randrange(taps))
        )
        channels = layers[-1][0] or channels
        height, width = (
            outputs_along(it, taps, stride, 2 * layers[-1][3]) for it in (height, width)
        )
    rows, across = random_rectangle(random, shape[0], height, width)
    columns = channels if is_pool else 16 * random.randint(1, 2)
    return stacked(shape, layers, f"{rows}x{columns} width {min(across, 6)}", converts)


def random_row_wise(random):
    form = random.choice(["np", "pp", "npp", "pn"])
    widths = [random.randint(3, 150) for _ in range(1 + form.count("p"))]
    columns = -(-widths[-1] // 16) * 16 if form == "pn" else 16 * random.randint(1, 3)
    tile = f"{random.randint(1, 40)}x{columns}"
    tile += f" {random_splits(random, widths[1])}" * form.endswith("pp")
    norm = random.choice(["LayerNormalization", "Softmax", "LogSoftmax"])
    return row_wise(random.randint(1, 60), widths, form, tile, norm)


def random_scaling(random):
    shape = random.randint(1, 2), 8 * random.randint(11, 20), 64, 48
    rows, columns = random.choice([32, 64]), random.choice([32, 64])
    warps = random.choice(["2x2x1", "1x2x2", "2x1x2"])
    tile = f"{rows}x{columns} warps {warps} stages {random.randint(2, 4)}"
    return scaled(shape, random.randint(1, 70), f"{tile} {random_splits(random, shape[1])}")


def random_sides(random):
    sizes = [random.randint(*limits) for limits in [(1, 3), (2, 4), (2, 40), (3, 90)]]
    order = random.choice([None, [0, *random.sample([1, 2, 3], 3)]])
    return decoded(*sizes, f"{random.randint(1, 9)}x{8 * random.randint(1, 6)}", order)
