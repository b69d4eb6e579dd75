"""Exact simulation of networks, at a cost of about nodes + edges."""

from bayeslpm.simulation.graphex import Graphex
from bayeslpm.simulation.growth import SimulatedNetworks, Simulation, simulate, simulate_many
from bayeslpm.simulation.ties import draw_network

__all__ = [
    "Graphex",
    "SimulatedNetworks",
    "Simulation",
    "draw_network",
    "simulate",
    "simulate_many",
]
