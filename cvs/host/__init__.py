"""Facts about nodes, and the testbed that gathers them."""

from cvs.host.testbed import Testbed

__all__ = ["Testbed"]
