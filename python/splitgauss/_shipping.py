"""Objects that travel to Dask's workers, and are set up once in each process however many tasks use them."""

from __future__ import annotations

import contextlib
import hashlib
import io
import pickle
import threading
import weakref
from collections import deque
from collections.abc import Callable
from typing import Any

from ._gaussian import Gaussian


class _Arrival:
    """What one process has made of a shipment."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.made: dict[str, Any] = {}


_LOCK = threading.Lock()
_ARRIVALS: weakref.WeakValueDictionary[str, _Arrival] = weakref.WeakValueDictionary()
# A worker may drop its copy of a shipment between two tasks, or two calls, that need the same set-up.
_LATEST: deque[_Arrival] = deque(maxlen=1)


class Shipment:
    """An object as its pickle, which the scheduler passes on without opening."""

    def __init__(self, content: Any) -> None:
        self._pickle = _dumps(content)
        self.token = hashlib.sha256(self._pickle).hexdigest()[:32]
        self._arrival: _Arrival | None = _Arrival()
        self._arrival.made["content"] = content

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_arrival": None}

    def __dask_tokenize__(self) -> str:
        return self.token

    def __sizeof__(self) -> int:
        return len(self._pickle)

    def open(self) -> Any:
        """The object. In the process that shipped it, that is the original."""
        return self.once("content", lambda: pickle.loads(self._pickle))

    def once(self, name: str, make: Callable[[], Any]) -> Any:
        """What `make` gave when this process first asked for `name`."""
        with _LOCK:
            if self._arrival is None:
                self._arrival = _ARRIVALS.setdefault(self.token, _Arrival())
                _LATEST.append(self._arrival)
            arrival = self._arrival
        with arrival.lock:
            if name not in arrival.made:
                arrival.made[name] = make()
            return arrival.made[name]

    def delayed(self) -> Any:
        """This as one node of a graph, from which a worker that replaces a lost one gets it again."""
        from dask.delayed import delayed

        return delayed(self, name=f"splitgauss-{self.token}", traverse=False)


def _dumps(content: Any) -> bytes:
    import cloudpickle

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, item: Any) -> Any:
            return (_on_worker, (item.__getstate__(),)) if type(item) is Gaussian else super().reducer_override(item)

    with io.BytesIO() as file:
        Pickler(file).dump(content)
        return file.getvalue()


def _on_worker(state: dict[str, Any]) -> Gaussian:
    """A Gaussian that shows no progress, and by default keeps to its worker's share of the machine."""
    threads = state["settings"]["threads"]
    with contextlib.suppress(ImportError, ValueError):
        from distributed import get_worker

        threads = threads or get_worker().state.nthreads
    gaussian = Gaussian.__new__(Gaussian)
    gaussian.__setstate__(state | {"settings": state["settings"] | {"threads": threads, "progress": False}})
    return gaussian
