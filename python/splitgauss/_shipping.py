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

from . import likelihoods, splittings
from ._gaussian import Gaussian
from ._operator import Operator
from ._posterior import Posterior


class _Arrival:
    """What one process has made of a shipment."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.made: dict[str, tuple[str, Any]] = {}


_LOCK = threading.Lock()
_ARRIVALS: weakref.WeakValueDictionary[str, _Arrival] = weakref.WeakValueDictionary()
# A worker may drop its copy of a shipment between two tasks, or two calls, that need the same set-up.
_LATEST: deque[_Arrival] = deque(maxlen=1)
_TURN = threading.RLock()


class Shipment:
    """An object as its pickle, which the scheduler passes on without opening."""

    def __init__(self, content: Any) -> None:
        self._pickle, self.calls_back = _dumps(content)
        self._has_set_up = isinstance(content, Gaussian | Posterior)
        self.token = hashlib.sha256(self._pickle).hexdigest()[:32]
        self._arrival: _Arrival | None = _Arrival()
        self._arrival.made["content"] = self.token, content

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_arrival": None}

    def __dask_tokenize__(self) -> str:
        return self.token

    def __sizeof__(self) -> int:
        return len(self._pickle)

    def open(self) -> Any:
        """The object. In the process that shipped it, that is the original."""
        return self.once("content", self.token, lambda: pickle.loads(self._pickle))

    def once(self, name: str, token: str, make: Callable[[], Any]) -> Any:
        """What `make` gave when this process first asked for `name`. Another `token` replaces it."""
        with _LOCK:
            if self._arrival is None:
                self._arrival = _ARRIVALS.setdefault(self.token, _Arrival())
                if self._has_set_up:
                    _LATEST.append(self._arrival)
            arrival = self._arrival
        with arrival.lock:
            if name not in arrival.made or arrival.made[name][0] != token:
                arrival.made[name] = token, make()
            return arrival.made[name][1]

    def delayed(self) -> Any:
        """This as one node of a graph, from which a worker that replaces a lost one gets it again."""
        from dask.delayed import delayed

        return delayed(self, name=f"splitgauss-{self.token}", traverse=False)


def in_turn(*shipments: Shipment) -> contextlib.AbstractContextManager[object]:
    """Keeps tasks that call the user's functions apart, since those need not be safe to call twice at once."""
    return _TURN if any(shipment.calls_back for shipment in shipments) else contextlib.nullcontext()


def _dumps(content: Any) -> tuple[bytes, bool]:
    """The pickle, and whether it holds functions of the user's."""
    import cloudpickle

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        calls_back = False

        def reducer_override(self, item: Any) -> Any:
            self.calls_back |= isinstance(item, Operator | likelihoods.Custom | splittings.Custom)
            return (_on_worker, (item.__getstate__(),)) if type(item) is Gaussian else super().reducer_override(item)

    with io.BytesIO() as file:
        pickler = Pickler(file)
        pickler.dump(content)
        return file.getvalue(), pickler.calls_back


def _on_worker(state: dict[str, Any]) -> Gaussian:
    """A Gaussian that shows no progress, and by default keeps to its worker's share of the machine."""
    threads = state["settings"]["threads"]
    with contextlib.suppress(ImportError, ValueError):
        from distributed import get_worker

        threads = threads or get_worker().state.nthreads
    gaussian = Gaussian.__new__(Gaussian)
    gaussian.__setstate__(state | {"settings": state["settings"] | {"threads": threads, "progress": False}})
    return gaussian
