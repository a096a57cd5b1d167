"""Live forecasts from a saved run: issuing them, explaining them, and scoring them later."""
