"""Property tests are seeded, and leave no example database behind."""

import os

from hypothesis import HealthCheck, configuration, settings

configuration.set_hypothesis_home_dir(os.devnull)
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
