"""The `splitgauss` script. Importing the package would load NumPy and SciPy, which takes longer than a small job."""

import sys
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec


def main() -> int:
    """Run the command line and return its exit status."""
    package = find_spec("splitgauss")
    core = package and PathFinder.find_spec("splitgauss._core", package.submodule_search_locations)
    if core is None or core.loader is None:
        raise ImportError("the compiled part of splitgauss is missing; install the package again")
    module = module_from_spec(core)
    core.loader.exec_module(module)
    status: int = module.main(sys.argv)
    return status
