import pytest

from lahar.api.errors import InvalidError
from lahar.api.limits import MAX_FILE_BYTES
from lahar.cli.files import read_manifest_files


def problems_in(*paths):
    with pytest.raises(InvalidError) as raised:
        read_manifest_files([str(path) for path in paths])
    return [str(problem) for problem in raised.value.problems]


def test_a_folder_is_read_in_name_order_without_its_hidden_files(tmp_path):
    for name in ("b.YAML", "a.json", "._a.json"):
        (tmp_path / name).write_text(f'{{"kind": "{name}"}}')
    manifests = read_manifest_files([str(tmp_path)])
    assert [manifest.object["kind"] for manifest in manifests] == ["a.json", "b.YAML"]


def test_every_unreadable_path_is_reported_at_once(tmp_path):
    (tmp_path / "empty").mkdir()
    with (tmp_path / "huge.yaml").open("wb") as huge:
        huge.truncate(MAX_FILE_BYTES + 1)
    assert problems_in(tmp_path / "absent.yaml", tmp_path / "empty", tmp_path / "huge.yaml") == [
        f"{tmp_path}/absent.yaml: no such file or directory",
        f"{tmp_path}/empty: the folder has no .yaml, .yml or .json file",
        f"{tmp_path}/huge.yaml: larger than the limit of 256 MiB a file",
    ]


def test_input_without_objects_is_an_error(tmp_path):
    (tmp_path / "blank.yaml").write_text("# nothing yet\n---\n")
    assert problems_in(tmp_path / "blank.yaml") == [f"{tmp_path}/blank.yaml: holds no objects"]
