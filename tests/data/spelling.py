"""A network in one line, and a file from text."""


def spelled(network):
    """In one line: `a-b=2` is an edge, `a>b` an arc, `a|b` a two-mode tie, and `a?b` a gap."""
    mark = "|" if network.bipartite else ">" if network.directed else "-"

    def pair(ends, mark):
        return mark.join(sorted(map(str, ends)) if network.triangular else map(str, ends))

    ties = zip(network.label_pairs(network.edges), network.weights, strict=True)
    words = [pair(ends, mark) + f"={w:g}" * int(w != 1) for ends, w in ties]
    words += [pair(ends, "?") for ends in network.label_pairs(network.missing)]
    return " ".join(sorted(words + [str(x) for x in network.index[network.degrees == 0]]))


def as_file(content, folder):
    (path := folder / "ties").write_bytes(content.encode() if isinstance(content, str) else content)
    return path
