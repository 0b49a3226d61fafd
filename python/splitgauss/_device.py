"""Draws that stay on a GPU."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _core


class DeviceArray:
    """Draws in a GPU's memory, from `Gaussian.sample_on_device`.

    The `from_dlpack` of CuPy, PyTorch or JAX shares them with no copy. `numpy.asarray` copies them to the host.
    """

    dtype = np.dtype(np.float64)

    def __init__(self, core: _core.DeviceDraws) -> None:
        self._core = core

    @property
    def shape(self) -> tuple[int, ...]:
        """(size, n), or (n,) for one draw."""
        return tuple(self._core.shape())

    @property
    def ndim(self) -> int:
        """The length of `shape`."""
        return len(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("draws on a GPU cannot reach NumPy without a copy")
        return np.asarray(self._core.to_host().reshape(self.shape), dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._core.device()

    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        # The draws are finished, so no stream has to wait for them.
        if copy or (dl_device is not None and tuple(dl_device) != self._core.device()):
            raise BufferError("draws are shared only as they are: copy them afterwards, or with numpy.asarray")
        return self._core.capsule()

    def __repr__(self) -> str:
        return f"<splitgauss.DeviceArray of shape {self.shape}>"
