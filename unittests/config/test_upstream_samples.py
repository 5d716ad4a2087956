import re

import pytest

from cvs.config import load_cluster, load_config
from unittests.support import SHARED, inputs

SAMPLES = sorted(SHARED.glob("upstream-inputs/*.json"))


def filled_in(path):
    numbers = iter(range(1, 1000))
    text = re.sub(r"\{xx\.xx[^}]*\}", lambda _: f"node{next(numbers):02}", path.read_text())
    return re.sub("<changeme>", "8", text, flags=re.IGNORECASE)


@pytest.mark.parametrize(
    "path", [p for p in SAMPLES if "threshold" not in p.name], ids=lambda p: p.stem
)
def test_every_sample_of_rocm_cvs_loads(write, path):
    for beside in SAMPLES:
        write(beside.name.partition(".")[2], beside.read_text())
    file = write("filled.json", filled_in(path))
    if ".cluster" in path.name:
        assert load_cluster(file).nodes
    else:
        assert load_config(file, inputs.cluster("node[01-16]")).written
