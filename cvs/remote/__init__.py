"""Running commands on nodes."""

from cvs.remote.fleet import Fleet, Job
from cvs.remote.result import Result

__all__ = ["Fleet", "Job", "Result"]
