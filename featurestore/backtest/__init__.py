"""Backtests: folds, the loop over them, sweeps, and the scores of forecasts and classifications."""
