"""Estimators of Shapley values that know a game only by the worth of its coalitions."""

from ferroshap._methods.estimators.driver import Requests, drive
from ferroshap._methods.estimators.estimator import Estimate, Estimating, Game
from ferroshap._methods.estimators.plan import PATIENCE, Plan, enumeration_fits, is_precise

__all__ = [
    "PATIENCE",
    "Estimate",
    "Estimating",
    "Game",
    "Plan",
    "Requests",
    "drive",
    "enumeration_fits",
    "is_precise",
]
