"""Checks on a warehouse: the quality of its data, and an audit for leaks."""
