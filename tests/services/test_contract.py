"""What every service owes its operator, and who may call the internal ones."""

import grpc
import pytest
from grpc import StatusCode
from grpc_health.v1 import health_pb2
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc

from lahar.runtime.channels import bearer
from lahar.runtime.home import USER
from lahar.runtime.settings import (
    AGENT_SCHEDULER,
    BATCH_SCHEDULER,
    BINDER,
    GATEWAY,
    NODE_RUNNER,
    SERVICES,
)
from lahar.v1 import binder_pb2, binder_pb2_grpc, gateway_pb2, scheduler_pb2_grpc
from tests.services.deployment import call, health, kill, logged, metric, start
from tests.support.ports import free_ports
from tests.support.services import ServiceProcess
from tests.support.waiting import eventually

SCHEDULERS = (BATCH_SCHEDULER, AGENT_SCHEDULER)


@pytest.fixture(scope="module")
def services(tmp_path_factory, redis_url):
    """None calls another here, and each is told of a port where nothing listens."""
    home = tmp_path_factory.mktemp("home")
    nobody = f"127.0.0.1:{free_ports('127.0.0.1', 1)[0]}"
    flags = {
        GATEWAY: [f"--{name}-address={nobody}" for name in (*SCHEDULERS, NODE_RUNNER)],
        AGENT_SCHEDULER: ("--binder-address", nobody),
        BATCH_SCHEDULER: ("--binder-address", nobody),
        NODE_RUNNER: ("--simulated-nodes", 1),
    }
    services = {
        name: ServiceProcess(name, home, redis_url, home.name, *flags.get(name, ()))
        for name in SERVICES
    }
    try:
        start(*services.values())
        yield services
    finally:
        kill(*services.values())


def reflect(channel, **options):
    requests = iter([reflection_pb2.ServerReflectionRequest(list_services="")])
    stub = reflection_pb2_grpc.ServerReflectionStub(channel)
    (response,) = stub.ServerReflectionInfo(requests, **options)
    return {each.name for each in response.list_services_response.service}


def commit(channel, request=None, **options):
    return binder_pb2_grpc.BinderStub(channel).Commit(
        request or binder_pb2.CommitRequest(), **options
    )


def explain(channel, **options):
    request = gateway_pb2.ExplainRequest(kind="PodGroup", name="unknown")
    return scheduler_pb2_grpc.SchedulerStub(channel).Explain(request, **options)


def code_of(service, method, metadata):
    try:
        call(service, method, metadata)
    except grpc.RpcError as error:
        return error.code()
    return StatusCode.OK


@pytest.mark.parametrize("name", SERVICES)
def test_health_and_reflection_need_a_token(services, name):
    service = services[name]
    for method in (health, reflect):
        for metadata in ((), bearer(""), bearer("wrong")):
            assert code_of(service, method, metadata) is StatusCode.UNAUTHENTICATED
    status = call(service, health, service.credentials()).status
    assert status == health_pb2.HealthCheckResponse.SERVING
    assert "grpc.health.v1.Health" in call(service, reflect, service.credentials())


@pytest.mark.parametrize(
    ("name", "method", "callers", "answer"),
    [
        (BINDER, commit, SCHEDULERS, StatusCode.OK),
        (BATCH_SCHEDULER, explain, [GATEWAY], StatusCode.NOT_FOUND),
        (AGENT_SCHEDULER, explain, [GATEWAY], StatusCode.NOT_FOUND),
    ],
    ids=[BINDER, *SCHEDULERS],
)
def test_an_internal_api_has_only_its_own_callers(services, name, method, callers, answer):
    service = services[name]
    for credentials in map(service.credentials, callers):
        eventually(lambda known=credentials: code_of(service, method, known) is answer)
    assert code_of(service, method, ()) is StatusCode.UNAUTHENTICATED
    for other in {USER, *SERVICES} - set(callers):
        assert code_of(service, method, service.credentials(other)) is StatusCode.PERMISSION_DENIED


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"plans": [{}]}, "needs an id"),
        ({"plans": [{"id": "same"}, {"id": "same"}]}, "an id of its own"),
        ({"plans": [{"id": "x", "evictions": [{"pod": "default/p"}]}]}, "needs a cause"),
        ({"revision": -1}, "cannot be -1"),
    ],
    ids=["no-id", "one-id-twice", "no-cause", "no-view"],
)
def test_the_binder_says_what_is_wrong_with_a_request(services, fields, cause):
    binder, request = services[BINDER], binder_pb2.CommitRequest(**fields)
    with pytest.raises(grpc.RpcError) as refusal:
        call(binder, commit, binder.credentials(BATCH_SCHEDULER), request=request)
    assert refusal.value.code() is StatusCode.INVALID_ARGUMENT
    assert cause in refusal.value.details()


@pytest.mark.parametrize("name", SERVICES)
def test_metrics_count_calls(services, name):
    service = services[name]
    before = metric(service, "lahar_rpc_total", code="UNAUTHENTICATED")
    code_of(service, health, ())
    assert metric(service, "lahar_rpc_total", code="UNAUTHENTICATED") == before + 1


# This ends the services, so it comes last.
@pytest.mark.parametrize("name", SERVICES)
def test_sigterm_is_a_clean_stop_and_the_log_is_all_json(services, name):
    service = services[name]
    assert service.stop() == 0
    entries = logged(service)
    assert entries[-1]["event"] == "stopped"
    for entry in entries:
        assert (entry["service"], entry["level"]) == (name, "info")
        assert entry["timestamp"]
