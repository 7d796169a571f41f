"""A bundle's convolutions as CUTLASS kernels, with a stream for each model, in a graph."""

import ctypes
import itertools
from collections import Counter
from dataclasses import dataclass
from functools import partial

import numpy as np

from bench.calibration.driver import Handle
from bench.studies.cutlass.peer import Launch, Peer
from bench.studies.cutlass.problem import Elements, Problem
from bench.studies.tool import Layer, is_dense

TOLERANCE = 1e-2  # as for a whole model of Weft's
NON_BLOCKING, DISABLE_TIMING = 1, 2


@dataclass(frozen=True)
class Chain:
    launches: list[Launch]
    output: Handle
    expected: Elements


def build_chain(peer: Peer, layers: list[Layer]) -> Chain:
    """Each layer reads what it reads in the model, or seeded values where that is not a
    convolution's. Memory is reused as soon as it can be, which spares L2."""
    problems = [Problem.of(layer) for layer in layers]
    choices = [peer.fastest(problem)[0] for problem in problems]
    room_bytes = max(2 * problem.rows * problem.filters for problem in problems)
    reads = Counter(buffer for layer in layers for buffer in layer["buffers"][:2])
    tensors: dict[int, tuple[Handle, Elements]] = {}
    written, spare, launches = set(), list[Handle](), []
    for layer, problem, choice in zip(layers, problems, choices, strict=True):
        given = []
        image, source, output = layer["buffers"]
        for buffer, name in [(image, "input"), (-1, "weights"), (source, "source")]:
            if buffer not in tensors or buffer < 0:
                values = problem.draw(name, layer["step"])
                tensors[buffer] = peer.upload(values), values
            given.append(tensors[buffer])
        addresses, inputs = zip(*given, strict=True)
        target = spare.pop() if spare else peer.device.zeros(room_bytes)
        tensors[output] = target, problem.reference(*inputs)
        written.add(output)
        launches.append(peer.prepare(problem, choice, [*addresses, target]))
        reads.subtract([image, source])
        spare += [
            tensors[done][0]
            for done in sorted({image, source, output} & written)
            if not reads[done]
        ]
    return Chain(launches, *tensors[layers[-1]["buffers"][2]])


def record(peer: Peer, chains: list[Chain], starts_early: bool, origin: Handle) -> None:
    """Breadth first, so that no stream starts late."""
    device = peer.device
    streams = [origin, *(device.create("cuStreamCreate", NON_BLOCKING) for _ in chains[1:])]

    def order(first: Handle, second: Handle) -> None:
        event = device.create("cuEventCreate", DISABLE_TIMING)
        device.call("cuEventRecord", event, first)
        device.call("cuStreamWaitEvent", second, event, ctypes.c_uint(0))

    for stream in streams[1:]:
        order(origin, stream)
    for place in range(max(len(chain.launches) for chain in chains)):
        for chain, stream in zip(chains, streams, strict=True):
            for launch in chain.launches[place : place + 1]:
                peer.launch(launch, stream=stream, starts_early=starts_early and place > 0)
    for stream in streams[1:]:
        order(stream, origin)


def time_streams(peer: Peer, layers: list[Layer]) -> dict[bool, float]:
    """By whether kernels start early. One run warms the caches, and each is checked."""
    convolutions = [layer for layer in layers if is_dense(layer) and layer["output"][:2] != [1, 1]]
    models = itertools.groupby(convolutions, lambda layer: layer["model"])
    chains = [build_chain(peer, list(own)) for _, own in models]
    times_us: dict[bool, float] = {}
    for starts_early in [False, True] if peer.architecture >= 90 else [False]:
        graph = peer.device.capture(partial(record, peer, chains, starts_early))
        for chain in chains:
            peer.upload(np.full_like(chain.expected, np.nan), chain.output)
        run = partial(peer.device.call, "cuGraphLaunch", graph, None)
        times_us[starts_early] = peer.device.time_us(run, (lambda: None) if times_us else run)
        for model, chain in enumerate(chains):
            peer.check(chain.output, chain.expected, f"model {model}", TOLERANCE)
    return times_us
