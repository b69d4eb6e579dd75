"""`roots.embed` beside graspologic, which runs in an environment of its own.

GRASPOLOGIC_PYTHON=/path/to/its/python python benchmarks/spectral.py
"""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from common import best_time, run_parts
from scipy import sparse

import bayeslpm as lpm

THEIRS = """
import time, numpy as np
from scipy import sparse
from graspologic.embed import AdjacencySpectralEmbed
matrix, times = sparse.csr_array(sparse.load_npz("adjacency.npz")), []
for _ in range(3):
    start = time.perf_counter()
    z = AdjacencySpectralEmbed(2, diag_aug=False, algorithm="{algorithm}").fit_transform(matrix)
    times.append(time.perf_counter() - start)
np.savez("result.npz", z=z, seconds=min(times))
"""


def graspologic():
    blocks = lpm.roots.GraphRootDistribution.from_block_model([[0.1, 0.6], [0.6, 0.3]], [0.3, 0.7])
    for n, sparsity in ((1000, 1.0), (10_000, 0.05)):
        network = blocks.sample(n, sparsity=sparsity, random_seed=1).network
        ours = lpm.roots.embed(network, 1, 1).coordinates.to_numpy()
        seconds = best_time(lambda network=network: lpm.roots.embed(network, 1, 1))
        for algorithm in ("truncated", "randomized"):
            with tempfile.TemporaryDirectory() as folder:
                sparse.save_npz(
                    Path(folder) / "adjacency.npz", sparse.csr_matrix(network.adjacency())
                )
                subprocess.run(
                    [os.environ["GRASPOLOGIC_PYTHON"], "-c", THEIRS.format(algorithm=algorithm)],
                    cwd=folder,
                    check=True,
                )
                theirs = dict(np.load(Path(folder) / "result.npz"))
            gap = np.abs(ours - theirs["z"] * np.sign((ours * theirs["z"]).sum(axis=0))).max()
            yield {
                "n": n,
                "their solver": algorithm,
                "bayeslpm, s": seconds,
                "graspologic, s": float(theirs["seconds"]),
                "largest gap": float(gap),
            }


if __name__ == "__main__":
    run_parts(graspologic=graspologic)
