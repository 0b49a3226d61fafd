"""The `splitgauss` command."""

import sys

from . import _core


def main() -> int:
    """Run the command line and return its exit status."""
    return _core.main(sys.argv)


if __name__ == "__main__":
    sys.exit(main())
