import json

from lahar.api.changes import Create
from lahar.cluster.standalone import StandaloneCluster
from lahar.store.connection import Store
from lahar.v1.gateway_pb2 import WatchResponse
from tests.gateway.caller import Caller, fails
from tests.support.objects import manifest


def config(name, namespace="default", **labels):
    return manifest("ConfigMap", name, namespace, labels)


def summary(response):
    kind = WatchResponse.Type.Name(response.type).removeprefix("TYPE_")
    return f"{kind} {json.loads(response.json)['metadata']['name']}" if response.json else kind


async def changes(stream, count):
    """The next responses that are not bookmarks."""
    found = []
    while len(found) < count:
        if (response := await stream.read()).json:
            found.append(response)
    return found


async def expect(stream, *summaries):
    assert tuple(map(summary, await changes(stream, len(summaries)))) == summaries


async def test_existing_objects_come_first_and_then_changes(api):
    await api.apply(config("a"))
    await api.apply(config("a", edited="yes"))
    stream = api.call("Watch", kind="cm")

    first, mark = await stream.read(), await stream.read()
    assert (summary(first), first.cursor, summary(mark)) == ("ADDED a", "", "BOOKMARK")

    await api.apply(config("elsewhere", f"{api.namespace}-2"), config("b"), config("a"))
    await api.call("Delete", kind="cm", name="b")
    await expect(stream, "ADDED b", "MODIFIED a", "DELETED b")


async def test_every_cursor_resumes_exactly_even_inside_one_write(api):
    start = (await api.call("List", kind="cm")).cursor
    await api.apply(*map(config, "abcd"))
    await api.apply(config("a", edited="yes"))
    history = await changes(api.call("Watch", kind="cm", cursor=start), 5)
    assert [summary(each) for each in history] == [*(f"ADDED {n}" for n in "abcd"), "MODIFIED a"]

    for seen, response in enumerate(history[:-1], start=1):
        resumed = api.call("Watch", kind="cm", cursor=response.cursor)
        assert await changes(resumed, 5 - seen) == history[seen:]


async def test_a_watch_of_one_name_ignores_longer_names(api):
    await api.apply(config("a"), config("a-1"))
    stream = api.call("Watch", kind="cm", name="a")
    await expect(stream, "ADDED a")

    await api.apply(config("a-1", edited="yes"), config("a", edited="yes"))
    await expect(stream, "MODIFIED a")


async def test_objects_come_and_go_as_their_labels_change(api):
    await api.apply(config("a", team="x"), config("b"))
    stream = api.call("Watch", kind="cm", label_selector="team=x")
    await expect(stream, "ADDED a")

    await api.apply(config("a"), config("b", team="x"))
    await api.apply(config("a", other="y"), config("b", team="x", other="y"))
    await expect(stream, "DELETED a", "ADDED b", "MODIFIED b")


async def test_a_resumed_watch_still_reports_objects_that_leave_its_selector(api):
    await api.apply(config("quiet", team="x"), config("busy", team="x"), config("outsider"))
    cursor = (await api.call("List", kind="cm")).cursor
    await api.apply(config("outsider", other="y"), config("busy", team="x", other="y"))
    await api.apply(config("busy"))

    stream = api.call("Watch", kind="cm", label_selector="team=x", cursor=cursor)
    await expect(stream, "MODIFIED busy", "DELETED busy")
    await api.apply(config("quiet"))
    await expect(stream, "DELETED quiet")


async def test_a_quiet_watch_is_given_a_cursor_past_the_changes_of_others(api):
    stream = api.call("Watch", kind="secrets")
    first = await stream.read()
    await api.apply(config("a"))

    later = await stream.read()

    assert summary(later) == "BOOKMARK"
    assert first.cursor != later.cursor == (await api.call("List", kind="cm")).cursor


async def test_a_cursor_of_another_store_is_out_of_range(api):
    epoch, revision = (await api.call("List", kind="cm")).cursor.split(":")

    for cursor in (f"another:{revision}", f"{epoch}:{int(revision) + 10**6}"):
        with fails("OUT_OF_RANGE", "list again"):
            await api.call("Watch", kind="cm", cursor=cursor).read()
    with fails("INVALID_ARGUMENT", "not a cursor"):
        await api.call("Watch", kind="cm", cursor="yesterday").read()


async def test_a_cursor_older_than_the_log_is_out_of_range(launch, redis_url, unique):
    with launch(redis_url, unique) as gateway:
        async with Caller(gateway) as api:
            cursor = (await api.call("List", kind="cm")).cursor
            forgetful = await Store.open(redis_url, unique, log_bytes=16)
            for number in range(20):
                await StandaloneCluster(forgetful).write([Create(config(f"c{number}"))])
            await forgetful.close()

            with fails("OUT_OF_RANGE", "list again"):
                await api.call("Watch", kind="cm", cursor=cursor).read()
