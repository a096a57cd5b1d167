"""The stages that every forecast passes, in a backtest and live alike. Start at `forecasting.py`."""
