"""The version that each pickle carries."""

from __future__ import annotations

from typing import Any

from ._errors import InputError

VERSION = 1


def stamped(**state: Any) -> dict[str, Any]:
    """The state of an object, with the version of its format."""
    return {"version": VERSION, **state}


def check(what: object, state: dict[str, Any]) -> None:
    """Refuses a state that is too new for the object that is to take it."""
    if state["version"] > VERSION:
        raise InputError(f"this {type(what).__name__} was pickled in format {state['version']} by a later splitgauss")
