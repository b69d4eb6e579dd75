"""Matrix Market, through SciPy's reader."""

import io
import re

from scipy.io import mminfo, mmread

from bayeslpm.io.options import Options, choose
from bayeslpm.io.ties import Ties, from_matrix, from_two_mode
from bayeslpm.limits import MAX_NODES, require_count


def read(text: str, options: Options) -> Ties:
    choose([0], options.network, "matrices")
    # Network Repository's banners lack a per cent sign.
    data = re.sub(r"(?i)\A\s*%+\s?matrixmarket", "%%MatrixMarket", text).encode()
    rows, columns, entries, *_ = mminfo(io.BytesIO(data))
    require_count("the matrix's size", rows + columns, 2, MAX_NODES)
    if entries > 2 * len(data):
        raise ValueError(f"It announces {entries:,} entries and is too short for them.")
    matrix = mmread(io.BytesIO(data), spmatrix=False)
    labels = [str(k + 1) for k in range(rows + columns)]
    if options.two_mode or rows != columns:
        return from_two_mode(matrix, labels[:rows], labels[rows:], options)
    return from_matrix(matrix, labels[:rows], options)
