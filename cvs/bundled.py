"""Where the shipped checks and example inputs are: inside the wheel, or beside the package."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
_IN_WHEEL = _PACKAGE / "_bundled"

ROOT = _IN_WHEEL if _IN_WHEEL.is_dir() else _PACKAGE.parent
CHECKS = ROOT / "tests"
EXAMPLES = ROOT / "input"
