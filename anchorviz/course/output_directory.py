"""Writing to a directory that may contain a student's work."""

import itertools
import json
import os
from collections.abc import Iterable
from pathlib import Path

from ..utils.files import compute_digest, write_atomically
from .notebook_assets import ANSWER_SIGNATURE

MANIFEST = ".anchorviz.json"
DIGEST_LENGTH = 32


class OutputDirectory:
    """A directory, and the digest of every version of each file that the command wrote to it."""

    def __init__(self, path: Path) -> None:
        path.mkdir(parents=True, exist_ok=True)
        self.path = path
        try:
            self.digests: dict[str, list[str]] = dict(json.loads((path / MANIFEST).read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):
            self.digests = {}  # no file is known to be unmodified, so all are kept

    def is_unmodified(self, path: Path, name: str) -> bool:
        """Whether `path` is a version of `name` that the command wrote."""
        digests = self.digests.get(name, [])
        return path.is_file() and compute_digest(path.read_bytes())[:DIGEST_LENGTH] in digests

    def find_writable_path(self, name: str) -> Path:
        """Return the first of `name`, `name (new)`, `name (new 2)`... that holds no user's work."""
        suffixes = itertools.chain(["", " (new)"], (f" (new {n})" for n in itertools.count(2)))
        paths = ((self.path / name).with_stem(Path(name).stem + suffix) for suffix in suffixes)
        return next(p for p in paths if not os.path.lexists(p) or self.is_unmodified(p, name))

    def write_file(self, name: str, content: bytes, skip_repeats: bool) -> str:
        """Write a file, and return a status line."""
        digest = compute_digest(content)[:DIGEST_LENGTH]
        is_repeat = digest in self.digests.setdefault(name, [])
        if not is_repeat:
            self.digests[name].append(digest)
        path = self.find_writable_path(name)
        if path != self.path / name:
            if skip_repeats and is_repeat:
                return f"kept     {name} (yours)"
            status = f"kept     {name} (yours); the new one is {path.name}"
        elif not path.exists():
            status = f"wrote    {name}"
        elif path.read_bytes() == content:
            return f"kept     {name} (up to date)"
        else:
            status = f"replaced {name} (you had not changed it)"
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, content)
        return status

    def write_files(self, files: dict[str, bytes], skip_repeats: bool = True) -> None:
        """With `skip_repeats`, each version is written beside a modified file only once."""
        for name, content in files.items():
            print(self.write_file(name, content, skip_repeats))
        write_atomically(self.path / MANIFEST, json.dumps(self.digests, indent=1).encode())

    def remove_unmodified(self, names: Iterable[str], reason: str) -> None:
        for name in sorted(names):
            if self.is_unmodified(self.path / name, name):
                (self.path / name).unlink()
                print(f"removed  {name} ({reason})")

    def find_solved_files(self) -> list[str]:
        """Return the names of the notebooks, pages and modules here that hold answers."""
        names = sorted({*self.digests, *(path.name for path in self.path.iterdir())})
        names = [name for name in names if name.endswith((".ipynb", ".html", ".py"))]
        paths = {name: self.path / name for name in names if (self.path / name).is_file()}
        return [name for name, path in paths.items() if ANSWER_SIGNATURE.search(path.read_bytes())]
