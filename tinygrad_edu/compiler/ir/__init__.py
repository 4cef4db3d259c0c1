"""A trace as data, and the steps from there to a plan: lowering, fusing, and placing arrays in memory."""
