"""What every latent space declares."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from bayeslpm.data.network import Network
from bayeslpm.spaces.alignment import Motion

type Layouts = Callable[[int, np.random.Generator], np.ndarray]

SAFEST = -1  # The attempt for a chain that gets no second.


@dataclass(frozen=True)
class Space:
    """Where positions lie, and what the likelihood cannot see of them."""

    dim: int

    separation_name: ClassVar[str]
    metric: ClassVar[bool]
    """Whether only distances matter, so that groups can be mirrored and far pairs skipped."""

    @property
    def signs(self) -> np.ndarray | None:
        """Each coordinate's sign in an inner product; None for a distance."""
        return None

    def separation(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """What a link sees of two points, whose coordinates are on the last axis."""
        raise NotImplementedError

    def align(self, draws: np.ndarray) -> Motion:
        """The motions that bring (draw, node, dim) positions nearest to each other."""
        raise NotImplementedError

    def layouts(self, network: Network, reach: float) -> Layouts:
        """Starting positions by number of attempt, for ties that are about `reach` long."""
        raise NotImplementedError
