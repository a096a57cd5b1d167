"""Daily operation: issuing forecasts from a saved run, keeping them, and scoring them later."""
