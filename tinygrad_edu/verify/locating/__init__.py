"""Find the wrong line of a hand-written backward pass.

1. `recording` runs the code once, and writes each of its NumPy calls on a `tape`.
2. `truth` differentiates the calls that led to the loss, which gives the true gradient of every value.
3. `suspects` ranks the lines where the backward pass stops matching those gradients.
4. `repairs` replays the tape with one small change to a suspect. A change that makes the results right confirms the
   line, and names the mistake.
"""

from .diagnosis import Diagnosis, Lead, crash_leads, diagnose
from .epsilon import biting_epsilon

__all__ = ["Diagnosis", "Lead", "biting_epsilon", "crash_leads", "diagnose"]
