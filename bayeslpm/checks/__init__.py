"""Judging fitted models: predictive checks, forecasts and comparison."""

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
    "compare",
    "forecast",
    "posterior_predictive_check",
    "prior_predictive_check",
]
