"""`blend`, the recommended forecaster. Start at `model.py`; `docs/models.md` has its accuracy."""
