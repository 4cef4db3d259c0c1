"""Data as people hold it, turned into arrays."""
