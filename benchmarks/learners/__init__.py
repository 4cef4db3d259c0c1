"""Right backward passes, written as learners write them, for `benchmarks.locating` to plant faults in.

Each file has `check(rng)`, which runs the check on it. Faults go between `# backward` and `# end`.
"""
