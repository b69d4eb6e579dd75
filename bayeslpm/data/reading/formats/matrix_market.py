"""Matrix Market, through SciPy's reader."""

import io
import re

from scipy.io import mminfo, mmread
from scipy.sparse import issparse

from bayeslpm.data.reading.options import Options, choose
from bayeslpm.data.reading.ties import Ties, from_matrix, from_two_mode
from bayeslpm.runtime.limits import MAX_NODES, require_count


def read(text: str, options: Options) -> Ties:
    choose([0], options.network, "matrices")
    # Network Repository's banners lack a per cent sign.
    data = re.sub(r"(?i)\A\s*%+\s?matrixmarket", "%%MatrixMarket", text).encode()
    # R writes 100000 as 1e+05, which SciPy would cut short as an integer.
    data = re.sub(rb"(?i)\A(.*)\binteger\b", rb"\1real", data)
    rows, columns, entries, *_, symmetry = mminfo(io.BytesIO(data))
    require_count("the matrix's size", rows + columns, 2, MAX_NODES)
    if entries > 2 * len(data):
        raise ValueError(f"It announces {entries:,} entries and is too short for them.")
    matrix = mmread(io.BytesIO(data), spmatrix=False)
    if symmetry != "general" and issparse(matrix) and matrix.tocsr().nnz < matrix.nnz:
        raise ValueError(f'It is {symmetry}, yet lists a pair twice. Write "general" in line 1.')
    labels = [str(k + 1) for k in range(rows + columns)]
    if options.two_mode or rows != columns:
        return from_two_mode(matrix, labels[:rows], labels[rows:], options)
    return from_matrix(matrix, labels[:rows], options)
