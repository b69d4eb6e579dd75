"""Judging fitted models: predictive checks, forecasts and comparison."""

from bayeslpm.checks.coefficients import coefficient_table
from bayeslpm.checks.comparison import compare
from bayeslpm.checks.forecasting import Forecast, forecast
from bayeslpm.checks.predictive import (
    PredictiveCheck,
    posterior_predictive_check,
    prior_predictive_check,
)

__all__ = [
    "Forecast",
    "PredictiveCheck",
    "coefficient_table",
    "compare",
    "forecast",
    "posterior_predictive_check",
    "prior_predictive_check",
]
