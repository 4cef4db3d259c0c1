"""Compiled equals plain on random programs. RANDOM_PROGRAMS sets how many are drawn."""

import os

from hypothesis import given, settings

from tests.compiler.programs import programs


@settings(max_examples=int(os.environ.get("RANDOM_PROGRAMS", 200)))
@given(programs)
def test_compiled_equals_plain(program):
    program.check()
