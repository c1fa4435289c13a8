"""Finds the migrations, runbooks, SLOs and drills that ship with Burnwarden."""

from pathlib import Path
from typing import Literal

_PACKAGE = Path(__file__).parent
# A wheel carries them inside the package; a checkout keeps its one copy at the top.
_ROOT = _PACKAGE / "_bundled" if (_PACKAGE / "_bundled").is_dir() else _PACKAGE.parent.parent


def get_bundled_directory(directory: Literal["migrations", "runbooks", "slos", "drills"]) -> Path:
    return _ROOT / directory
