"""Do GPU collectives across nodes reach their bandwidth?"""

import pytest

from cvs.collectives import rccl
from cvs.errors import NotApplicable
from cvs.results import judge, units
from cvs.text import fold

pytestmark = [pytest.mark.rccl, pytest.mark.nccl]


@pytest.mark.cases("trial", rccl.trials)
def test_bus_bandwidth(trial, testbed, check):
    """Every rank takes part, the data is right, and the bus bandwidth reaches its limit."""
    check.add(rccl.run(testbed, trial))
    check.assert_passed()


@pytest.mark.cases("rest", rccl.left_out)
def test_remaining_nodes(rest):
    """Nodes beyond the group that ran the collectives are reported as not covered."""
    raise NotApplicable(f"not covered: {fold(rest.nodes)} took no part in the collectives")


def plan(cluster, config, platform):
    for trial in rccl.trials(cluster, config):
        limits = rccl.limits(trial, config, platform)
        for size, limit in limits.items():
            yield f"{trial} at {units.size(size)}: {judge.describe(limit, 'GB/s')}"
        if not limits:
            yield f"{trial}: no limit set"
        yield f"on {trial.nodes[0]}: {rccl.launch(trial, config, platform).command(cluster)}"
