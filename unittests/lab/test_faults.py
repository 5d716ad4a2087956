import pytest

from cvs.errors import InputError, LabError
from cvs.lab import guest_kernel
from cvs.lab.spec import Lab
from unittests.support.commands import cvs


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("--replant", "works inside a lab"),
        ("--rdma --nodes 9", "from 1 to 8"),
        ("--rdma --simulate mi300x", "not allowed with"),
        ("--rdma --fault slow:node04", "node[01-03]"),
    ],
)
def test_a_lab_that_cannot_be_is_refused_before_anything_starts(words, said):
    ran = cvs("lab", *words.split(), "--", "true")
    assert ran.status == 4
    assert said in ran.output


def test_a_guests_nic_is_known_by_both_of_its_names():
    lab = Lab(rdma=True)
    assert lab.with_faults(["mtu:node01:rxe1"]) == lab.with_faults(["mtu:node01:rail1"])
    with pytest.raises(InputError, match="--simulate"):
        lab.with_faults(["pcie:node01"])


def test_a_kernel_that_cannot_be_fetched_says_why_and_is_not_cached(write, monkeypatch, tmp_path):
    write("bin/apt-cache", "#!/bin/sh\necho '  Depends: linux-image-6.1.0-1-amd64'")
    write("bin/apt-get", "#!/bin/sh\necho 'E: no mirror' >&2; exit 100")
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    with pytest.raises(LabError, match="E: no mirror"):
        guest_kernel.prepare()
    assert [path.name for path in (tmp_path / "cache" / "cvs").iterdir()] == ["lock"]
