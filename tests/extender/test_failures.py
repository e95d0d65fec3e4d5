"""An extender that is down or answers badly, and configs that are wrong."""

import json

import pytest
from structlog.testing import capture_logs

from lahar.api.errors import InvalidError
from lahar.extender.settings import Hook
from lahar.scheduling.config import load_agent_config
from lahar.scheduling.scheduler import Scheduler
from lahar.scheduling.waits import Reason
from tests.extender.support import config_for, extender
from tests.support.loopback_server import Raw
from tests.support.objects import node
from tests.support.scenario import Scenario, gang

QUESTIONS = ["predicate", "prioritize", "jobEnqueueable", "jobReady", "queueOverused"]


def test_a_silent_extender_costs_one_time_out_and_every_gang_is_told(server):
    server.answers = {"predicate": server.hang}
    nodes, gangs = [node(f"n{n}") for n in range(40)], [gang(f"g{n}") for n in range(20)]
    cluster = Scenario(*nodes, *gangs, config=config_for(server, httpTimeout="50ms"))
    cluster.advance(9)
    assert len(server.requests) <= 16 and cluster.placed() == {}
    for name in ("g0", "g19"):
        condition = cluster.conditions(name)["Unschedulable"]
        assert condition["reason"] == Reason.EXTENDER
        assert condition["message"].endswith(
            "the extender's predicate hook did not answer in 0.05s, "
            "so the extender is left alone for 10s"
        )


def test_an_outage_is_logged_once_and_work_starts_after_it(server):
    server.answers = {"predicate": {}}
    config = config_for(server, urlPrefix=server.url.replace("//", "//user:secret@"))
    server.stop()
    with capture_logs() as entries:
        cluster = Scenario(node("a"), gang("train"), config=config)
        cluster.advance(40)
        wait = cluster.why("train")
        server.start()
        cluster.advance(40)
    assert "cannot be reached" in wait.message and "127.0.0.1" not in wait.message
    assert [each["event"] for each in entries] == ["the extender is down", "the extender is back"]
    assert "secret" not in str(entries)
    assert cluster.placed() == {"train": 1}


def test_pods_that_it_does_not_manage_start_while_it_is_down(server):
    server.answers = {"onSessionOpen": {}, "predicate": {}}
    config = config_for(server, managedResources=["nvidia.com/gpu"])
    server.stop()
    cluster = Scenario(node("a", gpus=1), gang("gpu", gpus=1), gang("plain"), config=config)
    assert cluster.placed() == {"plain": 1}


@pytest.mark.parametrize("hook", QUESTIONS)
def test_a_failure_stops_work_unless_the_extender_is_ignorable(server, hook):
    server.answers = {hook: Raw(b"oops", 500)}
    strict = Scenario(node("a"), gang("train"), config=config_for(server))
    assert strict.placed() == {}
    assert f"the extender's {hook} hook answered with HTTP 500" in strict.why("train").message

    lenient = Scenario(node("a"), gang("train"), config=config_for(server, ignorable=True))
    assert lenient.placed() == {"train": 1}


def test_an_ignorable_extender_that_is_down_stops_nothing(server):
    server.answers = dict.fromkeys(Hook, Raw(b"{}"))
    config = config_for(server, ignorable=True)
    server.stop()
    assert Scenario(node("a"), gang("train", 2), config=config).placed() == {"train": 2}


def test_a_session_that_fails_to_open_does_not_let_pods_past_the_other_hooks(server):
    server.answers = {"onSessionOpen": Raw(b"", 503), "predicate": {}}
    cluster = Scenario(node("a"), gang("train"), config=config_for(server))
    assert cluster.placed() == {} and not server.asked("predicate")
    assert "onSessionOpen hook answered with HTTP 503" in cluster.why("train").message


@pytest.mark.parametrize(
    ("hook", "answer", "cause"),
    [
        ("predicate", Raw(b"<html>"), "gave a malformed answer (Invalid JSON"),
        ("predicate", Raw(b"[" * 100_000), "gave a malformed answer (Invalid JSON"),
        ("predicate", {"status": 2}, "gave a malformed answer (status: "),
        ("predicate", Raw(b"{}" + b" " * 10 * 2**20), "answered with more than 10 MiB"),
        ("predicate", Raw(b"", 307, (("Location", "/other"),)), "answered with HTTP 307"),
        ("predicate", lambda _: None, "broke off its answer"),
        ("prioritize", {"nodeScore": {"a": "high"}}, "gave a malformed answer (nodescore: a: "),
        ("prioritize", {"nodeScore": {"a": -1e308}}, "gave a malformed answer (nodescore: a: "),
        ("prioritize", {"errorMessage": "no data"}, "failed: no data"),
        ("jobEnqueueable", {"status": True}, "gave a malformed answer (status: "),
        ("jobReady", {"status": 1}, "gave a malformed answer (status: "),
        ("queueOverused", [], "gave a malformed answer ("),
    ],
    ids=range(12),
)
def test_a_bad_answer_is_an_error_that_names_the_hook(server, hook, answer, cause):
    server.answers = {hook: answer}
    cluster = Scenario(node("a"), gang("train"), config=config_for(server))
    assert cluster.placed() == {}
    assert f"the extender's {hook} hook {cause}" in cluster.why("train").message


def test_a_pod_that_it_chokes_on_does_not_stop_the_others(server):
    server.answers = {"predicate": lambda r: None if r["task"]["Name"] == "odd-w-0" else {}}
    cluster = Scenario(node("a"), gang("odd"), gang("usual"), config=config_for(server))
    assert cluster.placed() == {"usual": 1}


def test_loading_a_config_makes_no_request(server):
    server.answers = dict.fromkeys(Hook, Raw(b"{}"))
    Scheduler(config := config_for(server))
    assert server.requests == [] and config.makes_requests and config.warnings == ()


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ({"urlPrefix": None}, "urlPrefix: must be an http:// or https:// address"),
        ({"urlPrefix": "127.0.0.1:80"}, "urlPrefix: must be an http:// or https:// address"),
        ({"urlPrefix": "http://127.0.0.1:port"}, "urlPrefix: must be an http://"),
        ({"httpTimeout": "0s"}, "httpTimeout: must be at least 1ms"),
        ({"managedResources": "cpu"}, "managedResources: must be a list of names"),
        ({"predicatVerb": "x"}, "the nearest valid one is 'extender.predicateVerb'"),
    ],
)
def test_a_wrong_argument_is_named(server, arguments, problem):
    with pytest.raises(InvalidError, match=problem):
        config_for(server, **arguments)


def test_an_extender_with_no_verb_gets_a_warning(server):
    (warning,) = config_for(server).warnings
    assert "no hook has a verb" in warning


def test_the_agent_scheduler_refuses_it(server):
    text = json.dumps({"actions": "allocate", "tiers": [{"plugins": [extender(server)]}]})
    with pytest.raises(InvalidError, match="extender works only in the batch scheduler"):
        load_agent_config(text.encode())
