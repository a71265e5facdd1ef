"""The four ways in which a tree gets its features, each from that tree's own candidates.

The paper names the algorithms, but gives neither their sizes nor what they maximise.
"""

from collections.abc import Callable

import numpy as np
from scipy.stats import rankdata

from LungCADLib.studies.detection.settings import Method, SearchSettings

RELIEFF_NEIGHBOURS = 10
MUTATION_RATE = 0.5
# Clerc and Kennedy's constriction values.
INERTIA, ACCELERATION = 0.73, 1.5
ATTRACTION, ABSORPTION, JITTER, LAST_JITTER = 0.2, 1.0, 1.0, 0.5

# From a row of flags for each subset to each subset's merit.
Fitness = Callable[[np.ndarray], np.ndarray]


class Distances:
    """How far apart some nodules and as many non-nodules lie, feature by feature.

    Features count by rank, or a few huge volumes would be all that distance measures.
    """

    def __init__(self, nodules: np.ndarray, negatives: np.ndarray) -> None:
        count = min(len(nodules), len(negatives))
        values = rankdata(np.vstack([nodules[:count], negatives[:count]]), axis=0).T / (2 * count)
        values = np.ascontiguousarray(values, dtype=np.float32)
        # By feature, neighbour and probe.
        self._gaps = np.abs(values[:, :, None] - values[:, None])
        self._squares = self._gaps.reshape(len(values), -1) ** 2
        self._count, self._probes = count, np.arange(2 * count)
        self._own = self._probes // count

    def fitness(self, subsets: np.ndarray) -> np.ndarray:
        """Each subset's merit: over 0.5 if it puts candidates nearer to their own class."""
        distances = subsets.astype(np.float32) @ self._squares
        distances[:, :: 2 * self._count + 1] = np.inf  # None is its own neighbour.
        nearest = distances.reshape(len(subsets), 2, self._count, -1).min(axis=2) + 1e-9
        hit, miss = nearest[:, self._own, self._probes], nearest[:, 1 - self._own, self._probes]
        return (miss / (hit + miss)).mean(axis=1)

    def relieff(self) -> np.ndarray:
        """Each feature's mean gap to the nearest of the other class, less that to its own."""
        distances = self._gaps.sum(axis=0)
        np.fill_diagonal(distances, np.inf)
        count = np.clip(self._count - 1, 1, RELIEFF_NEIGHBOURS)
        nearest = np.argsort(distances.reshape(2, self._count, -1), axis=1)[:, :count]
        nearest[1] += self._count
        gaps = self._gaps[:, nearest, self._probes].mean(axis=2)
        return (gaps[:, 1 - self._own, self._probes] - gaps[:, self._own, self._probes]).mean(
            axis=1
        )


class Judge:
    """Scores the subsets of features that a search tries, and remembers the best.

    A search gives a position, which has a number for each feature, and the `size` highest make the
    subset. So every subset has the size asked for, and a swarm can move in a continuous space.
    """

    def __init__(self, fitness: Fitness, size: int) -> None:
        self.size, self._fitness, self._highest = size, fitness, -np.inf

    def __call__(self, positions: np.ndarray) -> np.ndarray:
        subsets = highest(positions, self.size)
        merits = self._fitness(subsets)
        if merits.max() > self._highest:
            self.best, self._highest = subsets[merits.argmax()], merits.max()
        return merits

    def scatter_repeats(self, positions: np.ndarray, rng: np.random.Generator) -> None:
        """Move all but one of the positions at the best subset to random ones, to avoid a stall."""
        repeats = np.flatnonzero((highest(positions, self.size) == self.best).all(axis=1))[:-1]
        positions[repeats] = rng.random((len(repeats), positions.shape[1]))


def highest(values: np.ndarray, size: int) -> np.ndarray:
    """Flags for the `size` highest along the last axis."""
    return (-values).argsort(axis=-1).argsort(axis=-1) < size


def genetic(judge: Judge, start: np.ndarray, iterations: int, rng: np.random.Generator) -> None:
    """Tournaments of two, uniform crossover, and mutation by a swap. The fittest lives on."""
    genes, everyone = highest(start, judge.size), np.arange(len(start))
    merits = judge(genes.astype(float))
    for _ in range(iterations):
        first, second = rng.integers(len(genes), size=(2, 2, len(genes)))
        parents = np.where(merits[first] > merits[second], first, second)
        # A child has the features that its parents share, and the rest from either.
        odds = genes[parents].sum(axis=0) + rng.random(genes.shape)
        mutants = everyone[rng.random(len(genes)) < MUTATION_RATE]
        dropped = (rng.random(genes.shape) * highest(odds, judge.size)).argmax(axis=1)
        gained = (rng.random(genes.shape) * ~highest(odds, judge.size)).argmax(axis=1)
        odds[mutants, dropped[mutants]], odds[mutants, gained[mutants]] = -1, 4
        odds[0] = judge.best
        genes, merits = highest(odds, judge.size), judge(odds)


def swarm(judge: Judge, start: np.ndarray, iterations: int, rng: np.random.Generator) -> None:
    """Each particle is pulled toward its own best position and the swarm's."""
    positions, velocities = start, rng.uniform(-0.5, 0.5, start.shape)
    bests, best_merits = start.copy(), judge(start)
    for _ in range(iterations):
        own, social = ACCELERATION * rng.random((2, *start.shape))
        leader = bests[best_merits.argmax()]
        velocities = (
            INERTIA * velocities + own * (bests - positions) + social * (leader - positions)
        )
        positions = positions + velocities
        judge.scatter_repeats(positions, rng)
        merits = judge(positions)
        better = merits > best_merits
        bests[better], best_merits[better] = positions[better], merits[better]


def firefly(judge: Judge, start: np.ndarray, iterations: int, rng: np.random.Generator) -> None:
    """Each moves toward every brighter one, the less the farther it is, and strays a little."""
    positions, brightness = start, judge(start)
    for jitter in np.geomspace(JITTER, LAST_JITTER, iterations):
        positions = positions[np.argsort(brightness)]
        for rank in range(1, len(positions)):
            ways = positions[rank] - positions[:rank]
            pull = ATTRACTION * np.exp(-ABSORPTION * (ways**2).mean(axis=1, keepdims=True))
            positions[:rank] += pull * ways
        positions += jitter * rng.uniform(-0.5, 0.5, start.shape)
        judge.scatter_repeats(positions, rng)
        brightness = judge(positions)


SEARCHES = {"genetic": genetic, "swarm": swarm, "firefly": firefly}


def choose_features(
    method: Method,
    nodules: np.ndarray,
    negatives: np.ndarray,
    size: int,
    search: SearchSettings,
    rng: np.random.Generator,
) -> np.ndarray:
    """Choose `size` features, as flags. A repeated row would be its own neighbour: give none."""
    neighbours = Distances(
        *(rng.permutation(rows)[: search.examples // 2] for rows in (nodules, negatives))
    )
    if method == "relieff":
        return highest(neighbours.relieff(), size)
    judge = Judge(neighbours.fitness, size)
    start = rng.random((search.population, nodules.shape[1]))
    SEARCHES[method](judge, start, search.iterations, rng)
    return judge.best
