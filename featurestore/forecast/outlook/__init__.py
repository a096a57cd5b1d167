"""`fs outlook`: the blend without recent load, run through other weather. Start at `run.py`."""
