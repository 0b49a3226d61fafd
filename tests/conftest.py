import os
from pathlib import Path

import pytest


@pytest.fixture
def data():
    """The folder of real public data."""
    if "SPLITGAUSS_DATA" not in os.environ:
        pytest.skip("SPLITGAUSS_DATA is not set")
    return Path(os.environ["SPLITGAUSS_DATA"])
