import networkx as nx
import numpy as np
import pytest
from helpers import within_error
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, stats

import bayeslpm as lpm
from bayeslpm import roots
from bayeslpm.roots import GraphRootDistribution as Roots
from bayeslpm.spaces.alignment import align_draws

B = np.array([[0.1, 0.6], [0.6, 0.3]])
BLOCKS = Roots.from_block_model(B, [0.3, 0.7])


def random_blocks(rng):
    k = rng.integers(1, 4)
    matrix = rng.random((k, k))
    return Roots.from_block_model((matrix + matrix.T) / 2, rng.dirichlet(np.full(k, 3)))


def boost(rng, signs):
    generator = rng.normal(0, 0.5, (len(signs),) * 2)
    return linalg.expm((generator - generator.T) * signs) * rng.choice([-1, 1], len(signs))


def test_the_block_model():
    assert BLOCKS.eigenvalues == pytest.approx([0.409310, -0.169310], abs=5e-7)
    atoms = BLOCKS.points * np.sign(BLOCKS.points[1])
    np.testing.assert_allclose(atoms, [[0.685540, -0.608248], [0.619124, 0.288642]], atol=5e-7)
    np.testing.assert_allclose(BLOCKS.graphon([[0.1], [0.5]], [0.29, 0.31]), B)
    graph = nx.stochastic_block_model([450, 1050], B, seed=1)
    assert roots.embed(graph).eigenvalues / 1500 == pytest.approx(BLOCKS.eigenvalues, abs=0.005)


@pytest.mark.parametrize(
    ("graphon", "expected"),
    [
        (np.minimum, [1 / ((k - 0.5) * np.pi) ** 2 for k in (1, 2, 3)]),
        (lambda s, t: (s + t) / 2, [0.538675, -0.038675]),
        (
            lambda s, t: 0.9 * np.exp(-0.5 * (stats.norm.ppf(s) - stats.norm.ppf(t)) ** 2),
            [0.556231, 0.212461, 0.081153],
        ),
    ],
)
def test_graphon_eigenvalues(graphon, expected):
    assert Roots.from_graphon(graphon, resolution=1500).eigenvalues[:3] == pytest.approx(
        expected, abs=5e-6
    )


def test_truncation_reports_what_it_loses():
    lost = Roots.from_graphon(np.minimum, 1, 0).truncation
    assert lost.eigenvalue_mass == pytest.approx(0.5 - 4 / np.pi**2, abs=1e-4)
    assert lost.rms_error == pytest.approx(np.sqrt(1 / 6 - 16 / np.pi**4), abs=1e-4)


def test_degree_correction_and_mixing_keep_their_products():
    corrected = Roots.from_degree_corrected(B, [0.5, 1.0], [0.3, 0.7])
    np.testing.assert_allclose(
        (corrected.points * corrected.signs) @ corrected.points.T,
        np.kron(B, [[0.25, 0.5], [0.5, 1]]),
    )
    mixed = Roots.from_mixed_membership(B, 1.0)
    assert within_error(
        [mixed.sample(60, sparsity=0.5, random_seed=k).network.density for k in range(40)],
        B.mean() / 2,
    )


def test_constant_graphons_attain_the_cut_bound():
    one, less = Roots.from_block_model([[1]]), Roots.from_block_model([[0.81]])
    assert (
        roots.wasserstein(one, less),
        roots.cut_distance(one, less),
        roots.cut_bound(one, less),
    ) == pytest.approx((0.1, 0.19, 0.19))


@given(st.integers(0, 10**6))
def test_the_distance_is_symmetric_invariant_and_bounds_the_cut(seed):
    rng = np.random.default_rng(seed)
    a, b = random_blocks(rng), random_blocks(rng)
    moved = Roots(a.points @ boost(rng, a.signs), a.weights, a.n_positive)
    distance = roots.wasserstein(a, b)
    assert roots.wasserstein(b, a) == distance
    assert roots.wasserstein(moved, b) == pytest.approx(distance, abs=1e-6)
    assert roots.wasserstein(moved, a) < 1e-6
    assert roots.cut_distance(a, b) <= roots.cut_bound(a, b) + 1e-9


def test_the_embedding_matches_a_dense_decomposition_and_nears_the_truth():
    small, large = (BLOCKS.sample(n, random_seed=1).network for n in (250, 1000))
    embedding, (values, vectors) = (
        roots.embed(small, 1, 1),
        np.linalg.eigh(small.adjacency().toarray()),
    )
    np.testing.assert_allclose(
        np.abs(embedding.coordinates),
        np.abs(vectors * np.sqrt(np.abs(values)))[:, [-1, 0]],
        atol=1e-9,
    )
    np.testing.assert_allclose(
        embedding.place(small.to_networkx()[7]), embedding.coordinates.loc[7], atol=1e-9
    )
    assert roots.wasserstein(large, BLOCKS) < 0.7 * roots.wasserstein(small, BLOCKS)
    assert roots.wasserstein(small, large) < 0.15


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (Roots.from_block_model([[0.05]]), (1, 0)),
        (Roots.from_block_model([[0.5]]), (1, 0)),
        (BLOCKS, (1, 1)),
    ],
)
@pytest.mark.parametrize("runs", [3, pytest.param(100, marks=pytest.mark.slow)])
def test_automatic_dimensions(source, expected, runs):
    embeddings = (roots.embed(source.sample(1000, random_seed=k).network) for k in range(runs))
    right = np.mean([(x.positive.shape[1], x.negative.shape[1]) == expected for x in embeddings])
    print(source, right)
    assert right >= 0.9


@given(st.sampled_from([2, 5, 13]), st.floats(0, 1), st.integers(0, 1000))
def test_tiny_graphs_always_embed(n, p, seed):
    graph = nx.gnp_random_graph(n, p, seed=seed)
    graph.add_edge(0, 1)
    assert np.isfinite(roots.embed(graph).coordinates).all(axis=None)


def test_krein_draws_are_aligned_through_boosts():
    rng, signs = np.random.default_rng(0), np.array([1, 1, -1])
    z = rng.normal(size=(20, 3))
    draws = np.array([z @ boost(rng, signs) for _ in range(6)])
    aligned = align_draws(draws, False, 2)(draws)
    np.testing.assert_allclose(aligned, np.broadcast_to(aligned[0], aligned.shape), atol=1e-8)
    np.testing.assert_allclose((aligned[0] * signs) @ aligned[0].T, (z * signs) @ z.T, atol=1e-8)


@pytest.mark.filterwarnings("ignore:No fold converged for ..distance")
def test_krein_converges_and_beats_distance_when_opposites_attract():
    network = Roots.from_block_model([[0.05, 0.5], [0.5, 0.1]]).sample(60, random_seed=1).network
    krein = lpm.Model(network, link=lpm.links.Krein(1, 1))
    assert krein.sample(random_seed=1, progressbar=False).converged
    table = lpm.compare(
        {"distance": lpm.Model(network), "krein": krein}, folds=3, max_draws=300, random_seed=1
    )
    print(table)
    assert list(table.index) == ["krein", "distance"] and not table.loc["distance", "tied"]


def test_the_rate():
    assert roots.error_rate(256, 4, 2, 2) == pytest.approx(0.5 + 2 + 0.25 + 0.5)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: roots.embed(nx.path_graph(5, nx.DiGraph)), "undirected"),
        (lambda: roots.embed(nx.complete_graph(5), 2, 1), "Too many dimensions"),
        (lambda: roots.embed(nx.path_graph(5), 4, 4), "positive \\+ negative"),
        (lambda: Roots.from_graphon(lambda s, t: s), "symmetric"),
        (lambda: roots.sample_graphon(lambda s, t: s + t, 10), r"\[0, 1\]"),
    ],
)
def test_bad_input_is_explained(action, message):
    with pytest.raises(ValueError, match=message):
        action()
