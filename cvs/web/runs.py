"""The runs folder: the console's only state, and the only place that it serves from."""

import tempfile
import time
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from msgspec.structs import replace
from werkzeug.exceptions import NotFound

from cvs.errors import InputError
from cvs.results import Run, store, verdict
from cvs.text import printable


@dataclass(frozen=True)
class Entry:
    name: str
    run: Run | None = None
    """Without its checks, which may be many. None if the folder is damaged."""
    families: tuple[str, ...] = ()
    summary: str = ""
    """The tally of its checks, or what is wrong with it."""


class Runs:
    def __init__(self, root: Path) -> None:
        try:
            root.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"{root}: cannot hold the runs: {error.strerror}") from None
        self.root = root.resolve()

    def entries(self) -> list[Entry]:
        """Newest first, and the damaged ones last."""
        try:
            found = [self.entry(p.name) for p in self.root.iterdir() if self._is_run(p.name)]
        except OSError as error:
            raise InputError(f"{self.root}: {error.strerror}") from None
        return sorted(found, key=lambda e: (e.run.started if e.run else "", e.name), reverse=True)

    def entry(self, name: str) -> Entry:
        try:
            file = self._results(name)
            return _summarised(file, file.stat().st_mtime_ns, file.stat().st_size)
        except (InputError, OSError) as error:
            return Entry(name, summary=str(error).removeprefix(f"{self.root}/"))

    def folder(self, name: str) -> Path:
        if not self._is_run(name):
            raise NotFound
        return self.root / name

    def file(self, name: str, file_name: str) -> Path | None:
        """A plain file of a run. No link is followed, as it could lead out of the folder."""
        path = self.folder(name) / file_name
        try:
            return path if path.is_file() and not path.is_symlink() else None
        except OSError:
            return None

    def load(self, name: str) -> Run:
        return store.load(self._results(name))

    def new_folder(self) -> Path:
        stamp = time.strftime("%Y%m%d-%H%M%S")
        if (self.root / stamp).exists():
            return Path(tempfile.mkdtemp(prefix=f"{stamp}-", dir=self.root))
        (self.root / stamp).mkdir()
        return self.root / stamp

    def _is_run(self, name: str) -> bool:
        if not name or name.startswith(".") or "/" in name or printable(name) != name:
            return False
        try:
            return (self.root / name).is_dir() and not (self.root / name).is_symlink()
        except OSError:
            return False

    def _results(self, name: str) -> Path:
        if file := self.file(name, store.FILE_NAME):
            return file
        raise InputError(f"{self.root / name}: holds no plain file {store.FILE_NAME}")


@lru_cache(maxsize=4096)
def _summarised(file: Path, *_version: int) -> Entry:
    run = store.load(file)
    families = tuple(dict.fromkeys(check.family for check in run.checks))
    return Entry(file.parent.name, replace(run, checks=[]), families, verdict.tally(run.checks))
