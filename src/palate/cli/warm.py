"""`palate warm`."""

import time

from palate.cli.output import AsJson, print_outcome
from palate.errors import SettingError


def run(as_json: AsJson = False) -> None:
    """Compile all that a default store needs, on all cores, so that no later command or request waits for it.

    The result is kept in `PALATE_CACHE`, or else in the user's cache folder.
    """
    from palate.kernels import cache
    from palate.warming import warm

    began, folder = time.monotonic(), cache.root()
    if not cache.is_writable():
        raise SettingError(
            f"Cannot write to the cache at {folder}. Set PALATE_CACHE to a folder that you can write to."
        )
    warm()
    seconds = round(time.monotonic() - began, 1)
    print_outcome(as_json, f"The cache at {folder} is warm, after {seconds:g} s.", cache=str(folder), seconds=seconds)
