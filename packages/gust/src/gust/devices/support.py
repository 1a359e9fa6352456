"""What GUST lends to a device: the disk cache, the decoding of reports, and threads that survive Ctrl-C."""

from gust._cache import dump, keep_for_report
from gust._cache import key as cache_key
from gust._cache import load as load_cached
from gust._cache import store as store_cached
from gust._devices.copier import Copier
from gust._devices.worker import NoThreadError, Worker, if_free
from gust._extent_hint import ExtentHint
from gust._frozen import emitted_once
from gust._reports import decode as decode_report
from gust._reports import failure as kernel_error
from gust._reports import warn_of_bad_index
from gust.devices._forms import FormedLaunch, with_forms

__all__ = [
    "cache_key",
    "load_cached",
    "store_cached",
    "emitted_once",
    "dump",
    "keep_for_report",
    "decode_report",
    "kernel_error",
    "warn_of_bad_index",
    "ExtentHint",
    "Copier",
    "Worker",
    "NoThreadError",
    "if_free",
    "with_forms",
    "FormedLaunch",
]
