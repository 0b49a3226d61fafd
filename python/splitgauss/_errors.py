"""The package's exceptions."""


class InputError(ValueError):
    """An argument or a file is malformed. The message names the cause and the place."""


class NotPositiveDefiniteError(InputError):
    """The precision is indefinite, or singular to working precision."""


class ConvergenceError(RuntimeError):
    """The tolerance is out of reach. The message says what can be had."""


class DeviceError(RuntimeError):
    """The device is missing or failed."""
