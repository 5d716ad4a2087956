"""What the worker processes of one run share: results, and turns on the nodes."""

import copy
import fcntl
import hashlib
import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar, cast

Value = TypeVar("Value")


class Shared:
    """With no folder there is one process, and memory is enough. The folder must be private."""

    def __init__(self, nodes: Iterable[str], folder: Path | None = None) -> None:
        self._folder = folder
        self._position = {node: at for at, node in enumerate(nodes)}
        self._known: dict[str, dict[str, Any]] = {}

    def once(self, name: str, compute: Callable[[], Value]) -> Value:
        """Compute a value in whichever process asks first. An error is not tried again either."""

        def attempt(_: list[str]) -> dict[str, tuple[Any, Exception | None]]:
            try:
                return {"": (compute(), None)}
            except Exception as error:
                return {"": (None, error)}

        value, error = self.each(name, [""], attempt)[""]
        if error:
            raise copy.copy(error).with_traceback(error.__traceback__)
        return cast(Value, value)

    def each(
        self, name: str, keys: Sequence[str], compute: Callable[[list[str]], Mapping[str, Value]]
    ) -> dict[str, Value]:
        """A value for each key; `compute` gets only the keys that no process has asked for."""
        known = self._known.setdefault(name, {})
        if any(key not in known for key in keys):
            with self._stored(name, known):
                if lacking := [key for key in keys if key not in known]:
                    known.update(compute(lacking))
        return {key: known[key] for key in keys}

    @contextmanager
    def exclusive(self, nodes: Iterable[str]) -> Iterator[None]:
        """Hold the nodes for a benchmark. Not re-entrant."""
        if self._folder is None:
            yield
            return
        with (self._folder / "nodes.lock").open("ab") as file:
            # One byte a node, taken in order so that two workers cannot deadlock.
            for position in sorted(self._position[node] for node in nodes):
                fcntl.lockf(file, fcntl.LOCK_EX, 1, position)
            yield

    @contextmanager
    def _stored(self, name: str, known: dict[str, Any]) -> Iterator[None]:
        if self._folder is None:
            yield
            return
        path = self._folder / hashlib.sha256(name.encode()).hexdigest()
        with path.with_suffix(".lock").open("ab") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if path.exists():
                known.update(pickle.loads(path.read_bytes()))
            before = len(known)
            yield
            if len(known) > before:
                path.write_bytes(pickle.dumps(known))
