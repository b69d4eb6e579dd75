"""A random network, however it is written, reads back equal or is refused: never different."""

import os
from contextlib import suppress

import numpy as np
import pytest
from writers import WRITERS, Case

import bayeslpm as lpm

# Each of these is a seed. More of them make a longer search for misread files.
CASES = range(int(os.environ.get("BAYESLPM_ROUND_TRIPS", 12)))
NAMES = ["Ann", "Bo Yu", "Cy", "Di", "Émile", "Flo", "Gus", "Hal", "Ivy Lee", "Jo", "Kit", "Lu"]


def random_case(seed, lacks):
    rng = np.random.default_rng(seed)
    two_mode = rng.random() < 0.25 and "two-mode" not in lacks and "from-0" not in lacks
    directed = rng.random() < 0.5 and not two_mode and "direction" not in lacks
    height = int(rng.integers(4, 13))
    width = int(rng.integers(3, 8)) if two_mode else height
    levels = [[1], [1, 2, 3], [1, 2.5, 1250, 0.125, 1e-05, -2]]
    levels = levels[rng.integers(1 if "weights" in lacks else 2 if "fractions" in lacks else 3)]
    while True:
        matrix = rng.choice(levels, (height, width)) * (
            rng.random((height, width)) < rng.uniform(0.2, 0.7)
        )
        if not two_mode:
            upper = np.triu(matrix, 1)
            matrix = upper + (np.tril(matrix, -1) if directed else upper.T)
        tied = matrix != 0
        # Otherwise no file could show the direction, or that there are two modes.
        shown = (
            (tied & tied.T).any() and (matrix != matrix.T).any()
            if directed
            else tied.sum() > max(height + width, 6)
        )
        covered = (tied.any(0).all() and tied.any(1).all()) or "isolates" not in lacks
        if shown and covered:
            break
    first = 0 if "from-0" in lacks else 1
    pools = [list(range(first, 13 + first)), list(range(101, 113)), NAMES]
    pool = pools[0 if "labels" in lacks else rng.integers(3)][:height]
    labels = pool if "labels" in lacks else [pool[k] for k in rng.permutation(height)]
    return Case(
        matrix + 0, labels, directed, rng, [f"e{k}" for k in range(width)] if two_mode else None
    )


def described(nodes, ties, directed, bipartite):
    kind = tuple if directed or bipartite else frozenset
    return set(map(str, nodes)), {kind(map(str, x)): w for *x, w in ties}, directed, bipartite


def read(path, **options):
    network = lpm.read_network(path, **options)
    ties = [
        (*x, w) for x, w in zip(network.label_pairs(network.edges), network.weights, strict=True)
    ]
    assert not len(network.missing)
    return described(network.nodes, ties, network.directed, network.bipartite)


@pytest.mark.parametrize("name", WRITERS)
def test_a_network_reads_back_equal_or_is_refused(name, tmp_path):
    (write, lacks), path, unaided = WRITERS[name], tmp_path / "network", 0
    for seed in CASES:
        case = random_case(seed, lacks.split())
        content, options = write(case)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        two_mode = case.second is not None
        expected = described(case.labels + case.columns, case.ties(), case.directed, two_mode)
        settled = options | {"directed": case.directed, "bipartite": two_mode}
        assert read(path, **settled) == expected, (seed, content)
        with suppress(ValueError):
            assert read(path) == expected, (seed, content)
            unaided += 1
    print(f"{name}: {unaided} of {len(CASES)} needed no option")
