"""Fitting a posterior: starts, optimisation, sampling and diagnostics."""
