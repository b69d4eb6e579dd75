"""Reading a long edge list, beside pandas.read_csv on the same file."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import in_own_process, peak_gb, run_parts, timed

import bayeslpm as lpm


def measure(path, separator, ours):
    """Seconds, and the memory that reading adds to the process, in GB."""
    read_network, before = lpm.read_network, peak_gb()
    if ours:
        return timed(read_network, path, directed=True)[1], peak_gb() - before
    return timed(pd.read_csv, path, sep=separator)[1], peak_gb() - before


def tables(rows):
    rng = np.random.default_rng(0)

    def pairs(nodes):
        return pd.DataFrame(rng.integers(nodes, size=(rows, 2)), columns=["source", "target"])

    yield "a node for ten rows", pairs(rows // 10), ","
    yield "10,000 nodes, spaces", pairs(10_000), " "
    yield "text labels, tabs", "user_" + pairs(rows // 10).astype(str), "\t"
    yield "weights", pairs(rows // 10).assign(weight=rng.random(rows).round(4)), ","


def edge_lists():
    with tempfile.TemporaryDirectory() as folder:
        for rows in (1_000_000, 10_000_000):
            for name, table, separator in tables(rows):
                table.to_csv(path := Path(folder, "ties.txt"), sep=separator, index=False)
                (ours, memory), (theirs, _) = (
                    in_own_process("reading", f"measure({str(path)!r}, {separator!r}, {x})")[0]
                    for x in (True, False)
                )
                yield {
                    "file": name,
                    "rows": f"{rows:,}",
                    "MB": path.stat().st_size / 1e6,
                    "seconds": ours,
                    "times pandas": ours / theirs,
                    "memory, in file sizes": 1e9 * memory / path.stat().st_size,
                }


if __name__ == "__main__":
    run_parts(edge_lists=edge_lists)
