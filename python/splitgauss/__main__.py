"""The command line, as `python -m splitgauss`."""

import sys

from . import _core

if __name__ == "__main__":
    sys.exit(_core.main(sys.argv))
