"""Training sets: which forecasts a task or a spine asks for, each with the features known then."""
