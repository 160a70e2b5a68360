"""A slow pass over a served log, which finds the damage that a start from a snapshot never reads."""

import threading
import time

from palate.errors import DamagedStoreError
from palate.store.rows import PAGE, RowTable

_IDLE_SHARE = 9  # it rests that many times as long as it works


def patrol(shared: RowTable, stopped: threading.Event) -> None:
    """It notes what it finds in the log's `damage`."""
    with shared.reader() as log:
        assert log.damage is not None
        began = time.monotonic()
        for count, row in enumerate(log.sound(log.rows(0, log.last()), log.opened), 1):
            if row.events or count % PAGE == 0:
                if stopped.wait(_IDLE_SHARE * (time.monotonic() - began)):
                    return
                began = time.monotonic()
        try:
            log.damage.faults = log.faults()
        except DamagedStoreError as error:
            log.damage.faults = [str(error.__cause__)]
