"""What the chart makes of its values, judged without a server."""

import json
import re
from functools import cache
from importlib.metadata import version

import pytest

from tests.deploy.settings import SERVICES, unknown_variables
from tests.deploy.variants import VARIANTS, values
from tests.support.chart import CHART, IMAGE, environment_of, find, helm, pod_specs, render


@cache
def rendered(variant):
    return render(*VARIANTS[variant])


def environments(variant):
    specs = pod_specs(rendered(variant))
    return {name: environment_of(spec) for name, spec in specs.items() if name != "redis"}


def test_every_service_has_a_workload():
    assert set(pod_specs(render(*values(simulatedNodes=1)))) == {*SERVICES.names, "redis"}


def test_the_default_image_tag_is_this_version():
    (container,) = pod_specs(rendered("default"))["binder"]["containers"]
    assert container["image"] == f"lahar:{version('lahar')}"


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_variable_is_a_setting_of_its_service(variant):
    for service, environment in environments(variant).items():
        assert not unknown_variables(service, environment), service


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_path_in_a_setting_is_mounted(variant):
    for service, environment in environments(variant).items():
        (container,) = pod_specs(rendered(variant))[service]["containers"]
        mounts = [f"{each['mountPath']}/" for each in container["volumeMounts"]]
        for path in re.findall(r"/etc/lahar/[\w./-]+", " ".join(environment.values())):
            assert f"{path}/".startswith(tuple(mounts)), (service, path)


def test_whatever_a_service_dials_is_served_certified_and_open_to_it():
    objects = rendered("default")
    certified = environments("default")["certificates"]["LAHAR_NAMES"].split(",")
    calls = [
        (caller, *address)
        for caller, environment in environments("default").items()
        for address in re.findall(r"([\w-]+)\.lahar-system\.svc:(\d+)", str(environment))
    ]
    assert {name for _, name, _ in calls} == {
        "lahar-redis",
        "lahar-binder",
        "lahar-batch-scheduler",
    }
    for caller, name, port in calls:
        (served,) = find(objects, "Service", name)["spec"]["ports"]
        (rule,) = find(objects, "NetworkPolicy", name)["spec"]["ingress"]
        labels = find(objects, "Deployment", f"lahar-{caller}")["spec"]["selector"]
        assert served["port"] == int(port)
        assert f"{name}.lahar-system.svc" in certified
        assert {"podSelector": labels} in rule["from"]
        assert rule["ports"] == [{"port": served["targetPort"]}]


def test_a_service_that_waits_for_the_mirror_is_not_restarted():
    for service, environment in environments("default").items():
        (container,) = pod_specs(rendered("default"))[service]["containers"]
        ports = {each["name"]: str(each["containerPort"]) for each in container["ports"]}
        probes = {name: each["httpGet"] for name, each in container.items() if "Probe" in name}
        assert {name: probe["path"] for name, probe in probes.items()} == {
            "startupProbe": "/healthz",
            "livenessProbe": "/healthz",
            "readinessProbe": "/readyz",
        }
        assert {ports[each["port"]] for each in probes.values()} == {
            environment["LAHAR_METRICS_PORT"]
        }


@pytest.mark.parametrize("variant", ["default", "hardened"])
def test_the_gateway_gets_only_the_password_of_its_own_redis_user(variant):
    volumes = {each["name"]: each for each in pod_specs(rendered(variant))["gateway"]["volumes"]}
    assert volumes["redis"]["secret"]["items"] == [{"key": "gateway-password", "path": "password"}]
    assert "://gateway@" in environments(variant)["gateway"]["LAHAR_REDIS_URL"]


@pytest.mark.parametrize(
    ("setting", "complaint"),
    [
        ("webhook.enabled=false", "'webhook' not allowed"),
        ("webhooks.failurePolicy=Sometimes", "/webhooks/failurePolicy"),
        ("simulatedNodes=-1", "/simulatedNodes"),
        ("services.sheduler.replicas=2", "'sheduler' not allowed"),
        ("defaults.seLinuxOptions.kind=spc_t", "'kind' not allowed"),
        ("redis.external.url=http://redis", "/redis/external/url"),
        ("redis.external.url=redis://redis", "has no TLS"),
        ("redis.external.url=rediss://lahar:hunter2@redis", "holds a password"),
        ("redis.external.caSecret=ca", "needs redis.external.url"),
        ("services.redis.replicas=2", "cannot pass 1"),
        ("image.repository=", "image.repository is not set"),
    ],
)
def test_a_bad_value_is_refused_by_name(setting, complaint):
    result = helm("template", "lahar", CHART, *IMAGE, "--set", setting, check=False)
    assert result.returncode != 0
    assert complaint in result.stderr


def test_no_pod_of_the_chart_may_land_on_a_simulated_node():
    required = "requiredDuringSchedulingIgnoredDuringExecution"
    real = {"key": "lahar/simulated", "operator": "DoesNotExist"}
    own = {"key": "pool", "operator": "Exists"}
    affinity = {"nodeAffinity": {required: {"nodeSelectorTerms": [{"matchExpressions": [own]}]}}}
    objects = render("--set-json", f"services.binder.affinity={json.dumps(affinity)}")
    for name, spec in pod_specs(objects).items():
        (term,) = spec["affinity"]["nodeAffinity"][required]["nodeSelectorTerms"]
        assert term["matchExpressions"] == ([own, real] if name == "binder" else [real])
