"""`lahar backup` and `lahar restore`: every object of a standalone store, as one file."""

from collections import Counter
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from lahar.api import kinds
from lahar.api.times import format_timestamp
from lahar.cli.output import emit
from lahar.cli.saving import check_writable, save_private

Redis = Annotated[
    str | None,
    Option(
        metavar="URL", envvar="LAHAR_REDIS_URL", help="The store is in this Redis, not the home."
    ),
]


def backup(
    file: Annotated[Path, Argument(metavar="FILE", help="Where to save it.", show_default=False)],
    redis: Redis = None,
) -> None:
    """Save every object of a standalone store, Secrets included, whether or not its stack runs."""
    from lahar.standalone.backups import take_backup

    check_writable(file)
    data, counts = take_backup(redis)
    save_private(file, data)
    emit(f"Saved {file}: {_summary(counts)}")


def restore(
    file: Annotated[Path, Argument(metavar="FILE", help="Of `lahar backup`.", show_default=False)],
    replace: Annotated[
        bool, Option("--replace", help="Give up the store that is there, and all that is in it.")
    ] = False,
    redis: Redis = None,
) -> None:
    """Make a store from a backup, while no stack runs."""
    from lahar.standalone.backups import restore_backup
    from lahar.store import backup_file

    saved = backup_file.read(file)
    restore_backup(saved, redis, may_replace=replace)
    emit(f"Restored the store of {format_timestamp(saved.taken_at)}: {_summary(saved.counts)}")


def _summary(counts: Counter[str]) -> str:
    shown = (kinds.NODE, kinds.QUEUE, kinds.JOB, kinds.POD)
    parts = (f"{kinds.KINDS[kind].plural} {counts[kind]:,}" for kind in shown)
    return f"{counts.total():,} objects ({', '.join(parts)})"
