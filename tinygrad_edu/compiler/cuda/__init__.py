"""Runs a trace on a GPU."""
