import pytest

from cvs.config import load_config
from cvs.errors import InputError
from unittests.support import ROOT, SHARED, inputs

UPSTREAM = SHARED / "upstream-inputs"
FILES = sorted([*UPSTREAM.glob("*.host_config.json"), *UPSTREAM.glob("*.preflight_config.json")])


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.name)
def test_upstream_files_load(file, tmp_path):
    filled = tmp_path / "config.json"
    filled.write_text(file.read_text().replace("<changeme>", "3"))
    config = load_config(filled, inputs.cluster())
    assert config.preflight.gpu_count == 8
    if "host" in file.name:
        assert config.preflight.versions["gpu_firmware RLC"] == "65" and not config.notes
    else:
        assert (config.preflight.gid_index, config.preflight.versions) == (3, {"rocm": "3"})
        assert any("preflight.node_smoke" in note for note in config.notes)


def test_the_example_states_a_design():
    example = ROOT / "input/config_file/preflight/preflight_config.json"
    assert load_config(example, inputs.cluster()).preflight.qos.pfc_priorities == (3,)


def test_a_value_given_in_two_places_must_agree():
    with pytest.raises(InputError, match=r"gpus_per_node: differs from host\.gpu_count"):
        inputs.config(host={"gpu_count": 8}, preflight={"node_check": {"gpus_per_node": 4}})
