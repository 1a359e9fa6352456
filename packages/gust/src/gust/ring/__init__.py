"""Ring kernels: a message handler as a long-lived actor, which the host drives."""

from gust.ring._actor import Actor
from gust.ring._handler import Context
from gust.ring._kernel import RingKernel, kernel
from gust.ring._link import Link

__all__ = ["Actor", "Context", "Link", "RingKernel", "kernel"]
