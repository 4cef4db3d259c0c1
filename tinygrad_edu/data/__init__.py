"""Data as people hold it, turned into checked arrays and cut into batches."""
