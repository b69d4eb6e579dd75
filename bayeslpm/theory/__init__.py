"""Spencer and Shalizi's theory: expected edges, sparsity, and what can be learnt.

Functions of a link take any distance link whose parameters are all numbers.
"""

from bayeslpm.theory.bounds import (
    Bunching,
    Errors,
    alpha,
    beta,
    bunched_eigenvalues,
    error_bounds,
    errors,
    position_bound,
)
from bayeslpm.theory.edges import (
    asymptotic_edges,
    edge_probability,
    expected_edges,
    graphex_edges,
    graphex_nodes,
    limiting_degree,
    limiting_transitivity,
    link_integral,
)
from bayeslpm.theory.learnability import Finding, Learnability, learnability
from bayeslpm.theory.sparsity import SparsityEstimate, estimate_sparsity

__all__ = [
    "Bunching",
    "Errors",
    "Finding",
    "Learnability",
    "SparsityEstimate",
    "alpha",
    "asymptotic_edges",
    "beta",
    "bunched_eigenvalues",
    "edge_probability",
    "error_bounds",
    "errors",
    "estimate_sparsity",
    "expected_edges",
    "graphex_edges",
    "graphex_nodes",
    "learnability",
    "limiting_degree",
    "limiting_transitivity",
    "link_integral",
    "position_bound",
]
