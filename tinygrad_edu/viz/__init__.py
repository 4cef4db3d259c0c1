"""Pictures of the forward and backward pass. Each shows itself in Jupyter, and has `.save(path)`."""
