"""lldpd, and ibnetdiscover on ibsim. Each runs in a network namespace of the test's own."""

import shutil
import subprocess
import tempfile
from contextlib import ExitStack
from functools import partial
from itertools import starmap
from pathlib import Path

import pytest

from lahar.discovery.formats.lldp import read_neighbours
from tests.discovery.outputs import fat_tree, ports_of, switches_in
from tests.discovery.world import World, annotated, reports, source
from tests.support.waiting import eventually


class Network:
    """It has no link to the machine's. Its processes all end with its first, which reads a pipe."""

    def __init__(self, cleanup):
        # lldpd reads its files as another user, and a socket's path must be short.
        self.folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        self.folder.chmod(0o755)
        self._started = cleanup.enter_context(ExitStack())  # Waited for once the first has ended.
        command = ["unshare", "--net", "--pid", "--fork", "sh", "-c", "echo made && exec cat"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        holder = cleanup.enter_context(subprocess.Popen(command, **pipes))
        own = f"/proc/{holder.pid}/ns"
        self._inside = ["nsenter", f"--net={own}/net", f"--pid={own}/pid_for_children"]
        if not holder.stdout.readline() or self.run("true") is None:
            pytest.skip("this user may not make and enter namespaces")

    def run(self, *command):
        """Its output, or None if it fails or hangs."""
        words = [*self._inside, "timeout", "--signal=KILL", "20", *map(str, command)]
        result = subprocess.run(words, cwd=self.folder, capture_output=True, text=True)
        return None if result.returncode else result.stdout

    def start(self, *command, is_ready):
        process = subprocess.Popen([*self._inside, *map(str, command)], cwd=self.folder)
        self._started.enter_context(process)
        skip_unless(
            lambda: process.poll() is not None or is_ready(), f"{command[0]} is never ready"
        )
        if process.returncode is not None:
            pytest.skip(f"{command[0]} does not run here: it ended with {process.returncode}")


def skip_unless(condition, reason):
    """For what is up to the machine, and not to Lahar."""
    try:
        eventually(condition, timeout=15)
    except AssertionError:
        pytest.skip(reason)


def require(*programs):
    if missing := [each for each in programs if not shutil.which(each)]:
        pytest.skip(f"{', '.join(missing)} is not installed")


@pytest.fixture
def network():
    require("unshare", "nsenter", "timeout")
    with ExitStack() as cleanup:
        yield Network(cleanup)


def test_ibnetdiscover_on_a_simulated_fabric(network):
    require("ibsim", "ibsim-run", "ibnetdiscover")
    if Path("/dev/infiniband").exists():
        pytest.skip("the real fabric would be scanned, should ibsim's library not load")
    cables = [
        (lower, upper.replace("core0", "MF0;core0:MQM9700/U1"))
        for lower, upper in fat_tree(rails=2)
    ]
    cables.append(("Mellanox Technologies Aggregation Node", "spine00"))
    with (network.folder / "net").open("w") as file:
        for name, peers in ports_of(cables).items():
            print(
                "Switch" if name in switches_in(cables) else "Hca",
                len(peers),
                f'"{name}"',
                file=file,
            )
            for own, (peer, port) in enumerate(peers, start=1):
                print(f'[{own}] "{peer}"[{port}]', file=file)
            print(file=file)
    command = "ibsim", "--start", "--no-console", "net"
    network.start(*command, is_ready=lambda: network.run("grep", "@sim:ctl", "/proc/net/unix"))

    def scanned(*flags):
        if not (scan := network.run("ibsim-run", "ibnetdiscover", *flags)):
            pytest.skip("ibnetdiscover does not reach ibsim here; it does so by LD_PRELOAD")
        world = World(reports("fabric", {"scan": scan}), *(f"n{n}" for n in range(8)))
        return world.configure(source("ibnetdiscover", configMaps=[{"name": "fabric"}]))

    for world in (scanned(), scanned("--grouping", "--full")):
        assert (world.shape, world.warnings) == ("(((n0 n1) (n2 n3)) ((n4 n5) (n6 n7)))", {})
        assert any(name.startswith("ibnetdiscover-core-core0-") for name in world.hypernodes)
    assert "prints by default" in scanned("--ports").warnings["DiscoveryFailed"]


def test_lldpd_with_no_neighbour_one_and_several(network):
    require("ip", "lldpd", "lldpcli")
    switches = {"a": ["leaf1"], "b": ["leaf1", "leaf2"], "c": ["nameless"], "alone": []}
    cables = [(host, switch) for host in switches for switch in switches[host]]
    for host, switch in cables:
        ends = f"{host}-{switch}", f"{switch}-{host}"
        if (
            network.run("ip", "link", "add", ends[0], "type", "veth", "peer", "name", ends[1])
            is None
        ):
            pytest.skip("this kernel makes no veth pairs")
        for end in ends:
            network.run("ip", "link", "set", end, "up")

    def shown(host, style, *words):
        return network.run("lldpcli", "-u", network.folder / host, "-f", style, "show", *words)

    for name in {*switches, *switches_in(cables)}:
        config, own = network.folder / f"{name}.conf", f"{name}-*"
        told = name.replace("nameless", '""')
        config.write_text(f"configure system hostname {told}\nconfigure lldp tx-interval 1\n")
        config.chmod(0o644)
        flags = "-d", "-u", network.folder / name, "-O", config, "-I", own, "-C", own
        network.start("lldpd", *flags, is_ready=partial(shown, name, "json", "chassis"))

    def is_heard(host, switch):
        told = f"lldp.{host}-{switch}." + (
            "via=" if switch == "nameless" else f"chassis.name={switch}"
        )
        return told in (shown(host, "keyvalue", "neighbors") or "")

    skip_unless(lambda: all(starmap(is_heard, cables)), "lldpd hears no neighbour here")

    def has_heard_all(host, *command):
        text = shown(host, *command)
        names = text and sorted(each.name or "nameless" for each in read_neighbours(text))
        return names == switches[host] and text

    def report(host, *command):
        return annotated(host, lldp_neighbors=eventually(lambda: has_heard_all(host, *command)))

    for style in ("json", "json0"):
        for depth in ("summary", "details"):
            world = World(*(report(host, style, "neighbors", depth) for host in switches))
            assert world.configure(source("roce")).shape == "((a b) (c))"
            assert world.warnings["UnreadableReports"].endswith("alone: it lists no switch")
        with pytest.raises(ValueError, match="is not the output"):
            read_neighbours(shown("a", style, "interfaces"))
