"""Databases and addresses: each is copied to a temporary file, which is read like any other."""
