"""Outputs in the shapes that the real programs print; test_real_programs.py has the programs."""

import itertools
import json

CLUSTER = "5c1b7e52-0a7d-4f0e-9d53-7a41c0de8b16"
ZEROS = "00000000-0000-0000-0000-000000000000"


def fat_tree(pods=2, leaves=2, hosts=2, rails=1):
    """Cables, each from its lower end. A pod has two spines, and all pods share two cores."""
    cables = []
    for pod, leaf, rail in itertools.product(range(pods), range(leaves), range(rails)):
        switch, first = f"leaf{pod}{leaf}" + f"r{rail}" * (rails > 1), (pod * leaves + leaf) * hosts
        cables += [(f"n{first + n}", switch) for n in range(hosts)]
        cables += [(switch, f"spine{pod}{n}") for n in range(2)]
    for pod, n in itertools.product(range(pods * (pods > 1)), range(2)):
        cables.append((f"spine{pod}{n}", f"core{n}"))
    return cables


def switches_in(cables):
    return {upper for _, upper in cables}


def _guids(cables):
    names = sorted({name for cable in cables for name in cable})
    return {name: f"{0xFC6A1C0300000000 + n:016x}" for n, name in enumerate(names)}


def ufm_ports(cables):
    switches, guids = switches_in(cables), _guids(cables)
    return [
        {
            "description": "Switch IB Port" if own in switches else "Computer IB Port",
            "tier": 2 if own in switches else 1,
            "system_name": own,
            "systemID": guids[own],
            "node_description": f"{own} mlx5_0",
            "peer_node_name": peer,
            "peer_node_guid": guids[peer],
            "enabled_width": ["1x", "4x"],
        }
        for cable in cables
        for own, peer in (cable, cable[::-1])
    ]


def ports_of(cables):
    """By switch or adapter: its peers, each with the port there. A host has an adapter a cable."""
    switches, ports, adapters = switches_in(cables), {}, {}
    for lower, upper in cables:
        if lower not in switches:
            adapters[lower] = adapters.get(lower, -1) + 1
            lower = f"{lower} mlx5_{adapters[lower]}"
        below, above = ports.setdefault(lower, []), ports.setdefault(upper, [])
        below.append((upper, len(above) + 1))
        above.append((lower, len(below)))
    return ports


def ibnetdiscover(cables):
    switches, ports = switches_in(cables), ports_of(cables)
    ids = {name: f"{'HS'[name in switches]}-{guid}" for name, guid in _guids([ports]).items()}
    lines = ["#", "# Topology file: generated on Mon Mar  2 10:00:00 2026", "#"]
    for name in sorted(ports, key=lambda name: name not in switches):
        kind = "Switch\t64" if name in switches else "Ca\t1"
        lines += ["", "vendid=0x2c9", f'{kind} "{ids[name]}"\t\t# "{name}"']
        for own, (peer, port) in enumerate(ports[name], start=1):
            lines.append(f'[{own}]\t"{ids[peer]}"[{port}]\t\t# "{peer}" lid 7 4xNDR')
    return "\n".join(lines) + "\n"


def lldp(**switches):
    """As `lldpcli -f json show neighbors summary` prints those heard on these interfaces."""
    interfaces = [
        {
            interface: {
                "via": "LLDP",
                "chassis": {switch: {"id": {"type": "local", "value": f"id-of-{switch}"}}},
                "port": {"id": {"type": "ifname", "value": "swp1"}, "ttl": "120"},
            }
        }
        for interface, switch in switches.items()
    ]
    listed = {"interface": interfaces if len(interfaces) > 1 else interfaces[0]} if switches else {}
    return json.dumps({"lldp": listed}, indent=2)


def gpu(clique=1, cluster=CLUSTER, state="Completed", status="Success"):
    return {"state": state, "status": status, "cliqueId": str(clique), "clusterUuid": cluster}


def smi_listing(*gpus):
    text = f"\n==============NVSMI LOG==============\n\nAttached GPUs      : {len(gpus)}\n"
    for index, each in enumerate(gpus):
        text += f"""GPU 0000000{index}:01:00.0
    Platform Info
        GPU Fabric GUID                   : 0x1f3a5c7e9b2d4f6{index}
    Fabric
        State                             : {each["state"]}
        Status                            : {each["status"]}
        CliqueId                          : {each["cliqueId"]}
        ClusterUUID                       : {each["clusterUuid"]}
        Health
            Summary                       : Healthy
            Bandwidth                     : Full
    Processes                             : None

"""
    return text


def smi_xml(*gpus):
    text = '<?xml version="1.0" ?>\n<!DOCTYPE nvidia_smi_log SYSTEM "nvsmi_device_v12.dtd">\n'
    text += "<nvidia_smi_log>\n"
    for index, each in enumerate(gpus):
        fields = "".join(f"\t\t\t<{name}>{value}</{name}>\n" for name, value in each.items())
        health = "\t\t\t<health>\n\t\t\t\t<bandwidth>Full</bandwidth>\n\t\t\t</health>\n"
        text += (
            f'\t<gpu id="0000000{index}:01:00.0">\n\t\t<fabric>\n{fields}{health}\t\t</fabric>\n'
        )
        text += "\t</gpu>\n"
    return text + "</nvidia_smi_log>\n"


def smi_csv(*gpus):
    rows = [["index", *(f"fabric.{name}" for name in gpus[0])]]
    rows += [[str(index), *each.values()] for index, each in enumerate(gpus)]
    return "".join(", ".join(row) + "\n" for row in rows)
