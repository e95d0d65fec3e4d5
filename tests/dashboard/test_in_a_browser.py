"""The dashboard as a person uses it."""

import re

import pytest
from playwright.sync_api import expect

from lahar.api.resources import GPU
from tests.support import devices
from tests.support.browser import Visitor, chromium
from tests.support.hyperjobs import cluster, hyperjob
from tests.support.hypernodes import leaf, parent
from tests.support.objects import job, node, pod, queue, task
from tests.support.stack import Stack
from tests.support.stack_fixtures import ON_A_SIMULATED_NODE, shell_job, simulated_job
from tests.support.waiting import eventually

MARKUP = "</script><img src=x onerror=window.hit=1>${window.hit=1}`{{window.hit=1}}"


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    flags = ("--dashboard", "--simulated-nodes", 2, "--local-node")
    with Stack(tmp_path_factory.mktemp("home"), *flags) as stack:
        yield stack
    assert "dashboard:" not in stack.output, stack.output  # Its warnings and errors.


# While Playwright is open, no other event loop can run in this thread.
@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def stranger(stack, browser):
    with Visitor(browser, f"http://{stack.services['dashboard']['address']}") as visitor:
        yield visitor


@pytest.fixture
def visitor(stack, stranger):
    signed_in = stranger.context.request.post(
        "/sign-in",
        form={"token": stack.token},
        headers={"Origin": stranger.origin},
        max_redirects=0,
    )
    assert signed_in.status == 303
    return stranger


def test_from_the_link_to_a_job_that_waits_starts_and_is_deleted(stack, stranger, namespace):
    stack.client.apply(queue(namespace, capability={GPU: "2"}))
    page = stranger.page
    page.goto(re.search(r"http://\S+", stack.output)[0])
    expect(page.get_by_role("heading", name="Overview")).to_be_visible()
    assert "#" not in page.url
    expect(stranger.row("binder")).to_contain_text("Up")

    page.get_by_role("link", name="Jobs", exact=True).click()
    page.wait_for_url("/jobs")
    stranger.connected().get_by_role("button", name="New job").evaluate(
        "button => { button.click(); button.click(); }"  # It opens one dialog.
    )
    form = {"Name": "train", "Namespace": namespace, "Queue": namespace, "Pods": "4"}
    stranger.fill(form | {"GPUs for each pod": "1"}, stranger.dialog)
    stranger.press("Save")
    page.wait_for_url(f"/jobs/{namespace}/train")
    why = page.locator(".waiting")
    expect(why).to_contain_text("ExceedsCapability")
    expect(why).to_contain_text(f"set the queue {namespace}'s capability for {GPU} to 4, from 2")
    page.evaluate("window.isTheSamePage = true")

    stranger.page = stranger.context.new_page()
    stranger.open(f"/jobs?namespace={namespace}")
    expect(stranger.row("train")).to_contain_text("ExceedsCapability")
    stranger.row("train").get_by_role("link", name=namespace).click()
    stranger.page.wait_for_url(f"/queues/{namespace}")
    stranger.press("Edit")
    stranger.fill({"GPU capability": "4"})
    stranger.press("Save")
    expect(stranger.dialog).to_be_hidden()

    stranger.page = page
    expect(stranger.row("train-worker-3")).to_contain_text("Running")
    expect(why).to_be_hidden()
    assert page.evaluate("window.isTheSamePage")

    stranger.press("Delete")
    stranger.press("Delete", stranger.dialog)
    page.wait_for_url("/jobs")
    assert stack.client.list("jobs", namespace=namespace) == []


def test_a_job_is_suspended_and_resumed_by_keyboard(client, visitor, namespace):
    client.apply(simulated_job("train", namespace))
    client.wait("job", "train", "Running", namespace=namespace)
    page = visitor.open(f"/jobs/{namespace}/train")

    page.keyboard.press("Tab")
    expect(page.get_by_text("Skip to main content")).to_be_focused()
    expect(suspend := page.get_by_role("button", name="Suspend")).to_be_visible()
    page.keyboard.press("Enter")
    page.keyboard.press("Tab")
    expect(suspend).to_be_focused()
    page.keyboard.press("Enter")
    expect(visitor.dialog.get_by_role("button", name="Cancel")).to_be_focused()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    client.wait("job", "train", "Aborted", namespace=namespace, timeout=60)

    page.get_by_role("button", name="Resume").press("Enter")
    job = client.wait("job", "train", "Running", namespace=namespace, timeout=60)
    assert job["status"]["retryCount"] == 1


def test_errors_show_at_their_fields_and_lines_and_nothing_typed_is_lost(
    client, visitor, namespace
):
    page = visitor.open("/queues")
    visitor.press("New queue")

    def error_at(label, words):
        field = page.locator(".q-field").filter(has=page.get_by_label(label, exact=True))
        return field.get_by_role("alert").filter(has_text=words)

    for values, label, words in (
        ({"Name": "default"}, "Name", "of that name already"),
        ({"Name": namespace, "Weight": "x"}, "Weight", "must be a whole number"),
        ({"Weight": "2", "GPU capability": "lots"}, "GPU capability", "is not a quantity"),
    ):
        visitor.fill(values, visitor.dialog)
        visitor.press("Save")
        expect(error_at(label, words)).to_be_visible()
    expect(visitor.dialog.get_by_role("alert")).to_have_count(1)

    visitor.press("YAML")
    manifest = page.get_by_label("Manifest")
    expect(manifest).to_have_value(re.compile("lots"))
    visitor.press("Save")
    line = manifest.input_value().splitlines().index(f"    {GPU}: lots") + 1
    expect(visitor.dialog.get_by_role("alert")).to_contain_text(f"line {line}: spec.capability")
    manifest.fill(manifest.input_value().replace("lots", "8") + "  reclaimable: false\n")
    visitor.press("Form")
    expect(page.get_by_label("GPU capability")).to_have_value("8")
    visitor.press("Save")
    page.wait_for_url(f"/queues/{namespace}")
    spec = client.get("queue", namespace)["spec"]
    assert (spec["weight"], spec["capability"], spec["reclaimable"]) == (2, {GPU: "8"}, False)

    visitor.press("Delete")
    visitor.press("Delete", visitor.dialog)
    page.wait_for_url("/queues")
    assert namespace not in [each["metadata"]["name"] for each in client.list("queues")]


def test_an_edit_of_a_stale_queue_is_a_conflict_but_a_new_status_is_none(
    client, visitor, namespace
):
    client.apply(queue(namespace))
    page = visitor.open(f"/queues/{namespace}")
    visitor.press("Edit")
    visitor.fill({"Weight": "5"})
    work = task(cpu="10m", nodeSelector=ON_A_SIMULATED_NODE)
    client.apply(job("busy", work, namespace=namespace, queue=namespace))
    eventually(lambda: client.get("queue", namespace)["status"].get("allocated"))
    visitor.press("Save")
    expect(page.get_by_role("definition").filter(has_text=re.compile("^5$"))).to_be_visible()

    visitor.press("Edit")
    visitor.fill({"Weight": "6"})
    client.apply(queue(namespace, weight=9))
    visitor.press("Save")
    expect(visitor.dialog.get_by_role("alert")).to_contain_text("Conflict")
    assert client.get("queue", namespace)["spec"]["weight"] == 9


def test_a_list_is_paged_searched_and_filtered(client, visitor, namespace):
    options = {"namespace": namespace, "cpu": "1m", "nodeSelector": ON_A_SIMULATED_NODE}
    client.apply(*(pod(f"p-{n:02}", **options) for n in range(60)))
    client.apply(pod("too-large", **options | {"cpu": 10**5}))
    page = visitor.open(f"/pods?namespace={namespace}")
    names = page.locator("tbody td:first-child")

    expect(page.get_by_text("1 to 50 of 61")).to_be_visible()
    visitor.press("Next")
    expect(names).to_have_text([*(f"p-{n}" for n in range(50, 60)), "too-large"])
    visitor.fill({"Search names": "-5"})
    expect(names).to_have_text([f"p-{n}" for n in range(50, 60)])
    assert "search=-5" in page.url

    visitor.open("/pods?status=Pending")
    expect(names).to_have_text(["too-large"])
    expect(visitor.row("too-large")).to_contain_text("DoesNotFitCluster")
    visitor.fill({"Labels": "a in"})
    expect(page.get_by_role("status")).to_contain_text("selector")


def test_what_users_wrote_is_shown_as_text(client, visitor, namespace):
    noisy = shell_job("noisy", r'printf "\033[31m%s\n" "$1"', MARKUP, namespace=namespace)
    noisy["metadata"]["annotations"] = {"note": MARKUP}
    client.apply(noisy)
    client.wait("job", "noisy", "Completed", namespace=namespace, timeout=60)

    for tab in ("summary", "yaml", "logs"):
        page = visitor.open(f"/jobs/{namespace}/noisy?tab={tab}")
        expect(page.get_by_role("main")).to_contain_text(MARKUP)
        assert page.evaluate("window.hit") is None
    expect(page.get_by_role("log")).to_have_text(MARKUP)
    page = visitor.open(f"/jobs/{namespace}/<img src=x onerror=window.hit=1>")
    expect(page.get_by_role("status").first).to_contain_text("<img")
    assert page.evaluate("window.hit") is None


def test_the_heat_map_lights_up_a_job_and_nodes_show_their_cards(client, visitor, namespace):
    racks = {"left": ["l0", "l1"], "right": ["r0", "r1"]}
    client.apply(
        *(node(name, gpus=8, labels={"rack": rack}) for rack in racks for name in racks[rack]),
        *(leaf(rack, *names) for rack, names in racks.items()),
        parent("spine", 2, *racks),
        devices.vgpu_node("shared", 8000, 8000, sick=[1]),
        job("near", task(replicas=2, gpus=6, nodeSelector={"rack": "right"}), namespace=namespace),
        job("notebook", task(**devices.vgpu(2000)), namespace=namespace),
    )
    page = visitor.open(f"/jobs/{namespace}/near")
    page.get_by_role("link", name="Show on the heat map").click()
    expect(page.locator(".node.lit")).to_have_count(2)
    expect(page.get_by_label("r0: 6 of 8, 1 of the job's pods")).to_be_visible()
    expect(page.locator(".domain.lit > p > a")).to_have_text(["spine", "right"])
    page.get_by_role("link", name="left").click()
    expect(page.locator(".node")).to_have_count(2)
    expect(page.get_by_role("status")).to_contain_text("No pod of")

    visitor.open("/nodes?search=shared")
    expect(page.get_by_label("shared-0: 25.0% of its memory in use")).to_be_visible()
    expect(page.get_by_label("shared-1: 0.0% of its memory in use, unhealthy")).to_be_visible()


def test_a_tab_that_is_opened_in_the_background_says_that_it_is_hidden(visitor):
    sent = []
    visitor.page.add_init_script("Object.defineProperty(document, 'hidden', {value: true})")
    visitor.page.on("websocket", lambda socket: socket.on("framesent", lambda e: sent.append(e)))
    page = visitor.open("/podgroups")
    # Playwright hears of frames only during a call.
    eventually(lambda: page.title() and any('"args":["true"]' in frame for frame in sent), 60)


def test_a_hyperjob_says_why_it_waits_beside_the_clusters(client, visitor, namespace):
    client.apply(cluster("east"), hyperjob("wide", namespace=namespace))
    page = visitor.open(f"/hyperjobs?namespace={namespace}")
    expect(visitor.row("wide")).to_contain_text("the global controller has not reported")
    expect(page.get_by_role("heading", name="east")).to_be_visible()


def test_the_theme_is_kept_and_signing_out_ends_every_open_page(visitor):
    other = visitor.open("/podgroups")
    visitor.press("Switch between light and dark")
    expect(other.locator("body")).to_have_class(re.compile("body--dark"))

    visitor.page = visitor.context.new_page()
    page = visitor.open("/queues/default?tab=events")
    expect(page.locator("body")).to_have_class(re.compile("body--dark"))
    visitor.press("Sign out")
    page.wait_for_url("/sign-in")
    other.wait_for_url("/sign-in?next=%2Fpodgroups")
    page.get_by_label("Token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("not valid")
