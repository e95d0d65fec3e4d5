"""Writing a scheduler's reports, under the fencing token of the term in which they were made."""

import asyncio
from collections.abc import Callable, Sequence

from lahar.api.changes import Write
from lahar.cluster.port import Cluster
from lahar.runtime.driver import write
from lahar.store.errors import FencedError
from lahar.store.roster import Roster

_PAUSE_AFTER_REFUSAL = 2.0


async def write_reports(
    cluster: Cluster, writes: Sequence[Write], roster: Roster, again: Callable[[Write], None]
) -> int:
    """Returns the revision to catch up to. `again` is given those that are worth another try."""

    def refused(each: Write, *_: object) -> None:
        asyncio.get_running_loop().call_later(_PAUSE_AFTER_REFUSAL, again, each)

    try:
        return await write(cluster, writes, refused)
    except FencedError:
        await roster.renew()
    for each in writes:
        again(each)
    return 0
