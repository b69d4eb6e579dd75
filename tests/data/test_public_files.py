"""The public awkward files give the network that each is known to hold."""

import pandas as pd
import pytest
from spelling import spelled

import bayeslpm as lpm

PUBLISHED = {
    "contacts_tij.dat": "5 5 8 -",
    "contacts_time_first.csv": "4 4 5 -",
    "date_first.csv": "4 4 4 -",
    "r_row_numbers.csv": "4 4 4 -",
    "timestamp_third.txt": "5 5 5 -",
    "count_line.txt": "5 6 6 -",
    "long_with_zeros.csv": "5 3 3 |",
    "r_table.csv": "4 3 4 -",
    "signed_ratings.csv": "4 5 4 >",
    "r_na_alter.csv": "5 3 3 -",
    "r_scientific_label.csv": "3 3 3 -",
    "thousands_points.csv": "4 4 13755.5 -",
    "hash_header_edges.csv": "6 6 13 -",
    "quoted_newlines.csv": "5 4 4 -",
    "tabs_and_spaces.txt": "4 4 4 -",
    "totals.csv": "3 2 2 -",
    "upper_triangle.csv": "6 6 6 -",
    "symmetric_one_na.csv": "4 4 4 -",
    "r_column_order.csv": "3 2 2 >",
    "dash_diagonal.csv": "4 4 4 -",
    "one_percent.mtx": "7 6 6 -",
    "out.two_sides": "6 5 5 |",
    "two_mode.net": "5 4 4 |",
    "matrix_section.net": "3 4 4 >",
    "partition.paj": "4 3 3 -",
    "two_networks.paj": "4 3 3 >",
    "labelled_edgelist.dl": "5 11 11 >",
    "full_matrix_wrapped.dl": "9 18 18 >",
    "two_mode.dl": "5 4 4 |",
    "two_matrices.dl": "6 5 5 -",
    "small.gexf": "4 3 3 -",
    "ties.xlsx": "4 3 3 -",
    "default_weight.graphml": "3 2 7 -",
    "exponents.gml": "3 2 300.00001 -",
}


@pytest.fixture(scope="module")
def expectations(data):
    return pd.read_csv(data / "awkward" / "expected.tsv", sep="\t", quoting=3, index_col=0).fillna(
        ""
    )


@pytest.mark.parametrize("name", PUBLISHED)
def test_the_public_awkward_files(name, data, expectations):
    row, path = expectations.loc[name], data / "awkward" / name
    options = eval(f"dict({row['options']})")
    network = lpm.read_network(path, **options)
    kind = "|" if network.bipartite else ">" if network.directed else "-"
    assert (
        f"{network.n_nodes} {network.n_edges} {network.weights.sum():.9g} {kind}" == PUBLISHED[name]
    )
    try:
        assert spelled(lpm.read_network(path)) == spelled(network)
    except ValueError as error:
        assert row["may ask"] == "yes" and any(f"{x}=" in str(error) for x in options)


def test_the_other_public_awkward_files(data, expectations):
    def read(name, nodes=None, **options):
        folder = data / "awkward"
        return lpm.read_network(folder / name, nodes=nodes and folder / nodes, **options)

    assert len(expectations) == len(PUBLISHED) + 4
    with pytest.raises(ValueError, match="rows differ in length"):
        read("adjacency_list.csv")
    assert spelled(read("adjacency_list.csv", layout="adjacency")) == "a-b a-e b-c b-d c-e d-e"
    assert list(read("hash_header_edges.csv", "hash_header_nodes.csv").attributes) == [
        "name",
        "group",
    ]
    with pytest.raises(ValueError, match="#DIV/0!"):
        network = read("r_table.csv", "numbers_as_text_nodes.csv")
        lpm.Model(network, 1, covariates=[lpm.covariates.Sum("income")])
    coded = read("coded_matrix.dat", directed=True, missing_values=[9, 10])
    assert (coded.n_nodes, coded.n_edges, len(coded.missing)) == (6, 6, 15)
    assert "1, 9 and 10" in read("coded_matrix.dat", directed=True).notes[0]
    assert spelled(read("r_column_order.csv", directed=True)) == "101>102 101>103"
    assert read("labelled_edgelist.dl").nodes == tuple("pqrst")
    assert list(read("partition.paj").attributes) == ["group"]
