"""Latent spaces: how positions are compared, aligned and first laid out."""

from bayeslpm.spaces.euclidean import Euclidean
from bayeslpm.spaces.inner_product import InnerProduct
from bayeslpm.spaces.none import NoSpace
from bayeslpm.spaces.space import Space

__all__ = ["Euclidean", "InnerProduct", "NoSpace", "Space"]
