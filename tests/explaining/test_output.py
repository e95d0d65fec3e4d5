import json

from google.protobuf.json_format import MessageToDict

from lahar.api.explanations import as_json, from_json
from lahar.runtime.explanations import encode
from tests.explaining.asking import explain, timed
from tests.support.objects import node, queue
from tests.support.scenario import EVICTING, Scenario, default_but, gang
from tests.support.stack import run_lahar


def test_a_simulation_explains_its_first_waiting_jobs_in_full(tmp_path):
    waiting = (gang(f"next-{n:02}", 2, cpu=2) for n in range(21))
    objects = [node("a", 4), timed("first", 1, "1h", cpu=4), *waiting]
    file = tmp_path / "work.yaml"
    file.write_text("\n---\n".join(map(json.dumps, objects)))
    words = tmp_path, "simulate", "-f", file, "--until", "10m"

    rows = json.loads(run_lahar(*words, "-o", "json").stdout)["waiting"]
    assert (rows[0]["at"], rows[0]["hold"]["since"], rows[0]["startsBy"]) == (600, 300, 3600)
    assert rows[19]["place"] == {"queue": "default", "position": 20, "waiting": 21}
    assert rows[20]["reason"] and not rows[20]["place"]
    prose = run_lahar(*words).stdout
    assert "Start:   in 50m0s at the latest" in prose and "- add 1 node like a" in prose


def test_every_field_survives_the_wire_and_json():
    team = queue("team", capability={"cpu": "4"}, guarantee={"resource": {"cpu": "1"}})
    cluster = Scenario(node("a", 4), team, config=default_but(actions=EVICTING))
    cluster.apply(timed("first", 3, "1h", queue="team"))
    cluster.apply(gang("train", 3, "team"))
    why = explain(cluster, "train")
    assert all((why.limit, why.shares, why.in_the_way, why.no_eviction, why.suggestions))
    on_the_wire = MessageToDict(encode(why), always_print_fields_with_no_presence=True)
    assert from_json(on_the_wire) == why == from_json(json.loads(json.dumps(as_json(why))))
