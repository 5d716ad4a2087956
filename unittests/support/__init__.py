"""What the tests share."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
DATA = ROOT / "unittests" / "data"
# Other projects' files, which are not ours to ship. Tests that read them skip without them.
SHARED = ROOT.parent / "shared" / "data"
