import os
import signal
from pathlib import Path

import pytest

# A background job inherits an ignored Ctrl-C, and would pass that on to the processes that tests start.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def data():
    """The folder of real public data."""
    if "SPLITGAUSS_DATA" not in os.environ:
        pytest.skip("SPLITGAUSS_DATA is not set")
    return Path(os.environ["SPLITGAUSS_DATA"])
