"""Tests, and the notebook kernels that they start, run at smoke size in a scratch data folder."""

import os
import tempfile


def pytest_configure(config):
    os.environ.setdefault("PATHATTN_SIZE", "smoke")
    if "PATHATTN_DATA" not in os.environ:
        scratch = tempfile.TemporaryDirectory(prefix="pathattn-tests-")
        config.add_cleanup(scratch.cleanup)
        os.environ["PATHATTN_DATA"] = scratch.name
