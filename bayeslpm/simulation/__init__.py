"""Exact simulation of networks, at a cost of about nodes + edges."""

from bayeslpm.simulation.graphex import Graphex
from bayeslpm.simulation.growth import Simulation, simulate, simulate_many
from bayeslpm.simulation.ties import draw_network

__all__ = ["Graphex", "Simulation", "draw_network", "simulate", "simulate_many"]
