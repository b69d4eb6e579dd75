"""Eigenpairs from the ends of a sparse symmetric matrix's spectrum."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import eigsh


def extreme_eigenpairs(
    matrix: sparse.sparray, k: int, tol: float = 0
) -> tuple[np.ndarray, np.ndarray]:
    """The k largest eigenvalues, descending, and unit eigenvectors with a fixed sign."""
    n = matrix.shape[0]
    if k == 0 or matrix.nnz == 0:  # type: ignore[attr-defined]
        return np.zeros(k), np.eye(n, k)
    if n <= max(200, 4 * k):
        values, vectors = np.linalg.eigh(matrix.toarray())  # type: ignore[attr-defined]
    else:
        start = np.random.default_rng(0).standard_normal(n)
        values, vectors = eigsh(matrix, k, which="LA", v0=start, tol=tol)
    top = np.argsort(-values)[:k]
    values, vectors = values[top], vectors[:, top]
    return values, vectors * np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(k)])


def smooth_patterns(adjacency: sparse.csr_array) -> np.ndarray:
    """The random walk's slowest eigenvectors, as (node, pattern). Small components get none."""
    n, labels = adjacency.shape[0], connected_components(adjacency)[1]
    degrees, large = np.diff(adjacency.indptr), np.bincount(labels)[labels] >= min(n / 10, 20)
    scaling = sparse.diags_array(large / np.sqrt(degrees.clip(1)))
    values, vectors = extreme_eigenpairs(
        scaling @ (adjacency != 0) @ scaling, min(48, n // 4 + 1), tol=1e-4
    )
    return scaling @ vectors[:, values > 0]


def signed_embedding(
    matrix: sparse.sparray, positive: int, negative: int
) -> tuple[np.ndarray, np.ndarray]:
    """The largest, then the most negative eigenvalues, and sqrt(|eigenvalue|) · eigenvector."""
    (high, above), (low, below) = (
        extreme_eigenpairs(matrix, positive),
        extreme_eigenpairs(-matrix, negative),  # type: ignore[operator]
    )
    values = np.concatenate([high, -low])
    return values, np.hstack([above, below]) * np.sqrt(np.abs(values))
