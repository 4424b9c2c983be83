"""Makes the fixtures of running.py known to the tests here."""

import pytest

pytest.register_assert_rewrite("running")

from running import gate, run  # noqa: E402, F401
