"""Estimators of Shapley values that know a game only by the worth of its coalitions."""
