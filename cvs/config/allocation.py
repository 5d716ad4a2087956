"""The Slurm job that cvs was started in, if any."""

import os
import re

from cvs.config import ranges
from cvs.errors import InputError


def job_id() -> str | None:
    return os.environ.get("SLURM_JOB_ID") or None


def nodes() -> list[str]:
    """The job's nodes, in Slurm's order. Outside an allocation there are none."""
    if not job_id():
        return []
    written = os.environ.get("SLURM_JOB_NODELIST") or os.environ.get("SLURM_NODELIST", "")
    try:
        parts = re.split(r",(?![^\[]*\])", written)
        return list(dict.fromkeys(name for part in parts for name in ranges.expand(part)))
    except ValueError as error:
        raise InputError(f"$SLURM_JOB_NODELIST: {written!r}: {error}") from None
