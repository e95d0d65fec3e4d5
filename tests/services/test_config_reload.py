"""The scheduler's config file, changed under a running scheduler."""

import pytest
from structlog.testing import capture_logs

from lahar.scheduling.config import DEFAULT_CONFIG
from lahar_batch_scheduler.config_file import ConfigFile
from tests.services.deployment import logged, metric, replicas_of, start, until_logged
from tests.support.stack import run_lahar
from tests.support.waiting import eventually_async

PLACING = DEFAULT_CONFIG.decode()
NOT_PLACING = PLACING.replace("enqueue, allocate, backfill", "enqueue")
MISSPELT = PLACING.replace("{name: binpack}", "{name: binpak}")
REFUSED, RELOADED = "keeping the last good config", "config reloaded"


def write_in_place(path, text):
    path.write_text(text)


def rename_over(path, text):
    draft = path.with_suffix(".draft")
    draft.write_text(text)
    draft.replace(path)


def swap_link(path, text):
    """As a kubelet updates a mounted ConfigMap."""
    target = path.with_suffix(f".{len(text)}")
    target.write_text(text)
    path.with_suffix(".link").symlink_to(target)
    path.with_suffix(".link").replace(path)


@pytest.fixture
def config(tmp_path):
    return tmp_path / "scheduler.conf"


async def until_passed_over(deployment, name):
    async def says_so():
        status = (await deployment.site.get("PodGroup", name)).get("status", {})
        return any("allocate" in each.get("message", "") for each in status.get("conditions", ()))

    await eventually_async(says_so)
    assert not await deployment.is_bound(name)


async def test_a_new_config_takes_effect_however_it_is_saved(deployment, config):
    swap_link(config, NOT_PLACING)
    scheduler = deployment.scheduler("--scheduler-config", config)
    start(deployment.binder, scheduler)
    await deployment.submit("first")
    await until_passed_over(deployment, "first")

    swap_link(config, PLACING)
    await deployment.until_bound("first")

    rename_over(config, NOT_PLACING)
    await until_logged(scheduler, "scheduling", times=3)
    await deployment.submit("second")
    await until_passed_over(deployment, "second")

    write_in_place(config, PLACING)
    await deployment.until_bound("second")
    await deployment.site.assert_balanced()


async def test_a_bad_reload_keeps_the_last_good_config_and_says_why(deployment, config):
    config.write_text(PLACING)
    scheduler = deployment.scheduler("--scheduler-config", config)
    start(deployment.binder, scheduler)

    rename_over(config, MISSPELT)
    await until_logged(scheduler, REFUSED)
    config.unlink()
    await until_logged(scheduler, REFUSED, times=2)
    await deployment.submit("job")
    await deployment.until_bound("job")

    misspelt, missing = (entry["cause"] for entry in logged(scheduler, REFUSED))
    assert str(config) in misspelt and "'binpak'; the nearest valid one is 'binpack'" in misspelt
    assert missing == f"cannot read {config}: No such file or directory"
    assert metric(scheduler, "lahar_config_is_current") == 0

    rename_over(config, PLACING)
    await until_logged(scheduler, RELOADED)
    assert metric(scheduler, "lahar_config_is_current") == 1


def test_each_cause_is_logged_once_however_often_the_file_is_read(config):
    config.write_text(PLACING)
    file = ConfigFile(config)
    good = file.config
    with capture_logs() as entries:
        for spoil in (lambda: config.write_text(MISSPELT), config.unlink):
            spoil()
            assert [file.reload() for _ in range(3)] == [False] * 3
    assert [entry["event"] for entry in entries] == [REFUSED] * 2
    assert file.config is good


async def test_a_replica_takes_over_with_the_config_of_the_day(deployment, config):
    config.write_text(PLACING)
    owner, heir = (deployment.scheduler("--scheduler-config", config) for _ in range(2))
    if replicas_of(owner, heir).owner_of("default") != owner.member:
        owner, heir = heir, owner
    start(owner, heir)
    rename_over(config, NOT_PLACING)
    await until_logged(heir, RELOADED)

    owner.stop()
    await deployment.submit("job")
    await until_passed_over(deployment, "job")


@pytest.mark.parametrize(
    ("text", "cause"),
    [(MISSPELT, "unknown plugin 'binpak'"), ("actions: [", "bad YAML"), (None, "No such file")],
    ids=["misspelt", "not-yaml", "missing"],
)
def test_a_bad_config_at_the_start_is_one_clear_line(config, redis_url, key_prefix, text, cause):
    if text:
        config.write_text(text)
    flags = ("--redis-url", redis_url, "--key-prefix", key_prefix, "--scheduler-config", config)
    result = run_lahar(config.parent, "serve", "batch-scheduler", *flags, check=False)
    (line,) = result.stderr.splitlines()
    assert result.returncode == 1 and str(config) in line and cause in line
