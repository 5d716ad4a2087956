"""The topology patterns over RDMA writes to host memory."""

from cvs.fabric.bench import Bench, Tool
from cvs.host import Testbed
from cvs.ibperf import nics, sweeps
from cvs.ibperf.carrier import PerftestCarrier
from cvs.results import Findings
from cvs.tools.perftest import Workload


def bench(testbed: Testbed) -> Bench:
    nodes = [node for node in testbed.cluster.nodes if node not in testbed.kept_out()]
    field = nics.field(testbed, nodes)
    # Against peers alone: a fleet that misses its limit is reported by the bandwidth check.
    metric = sweeps.metric(
        testbed.config.ibperf, Workload(), None, emulated=nics.emulated(field.nics)
    )

    def with_queue_pairs(count: int) -> PerftestCarrier:
        return PerftestCarrier(testbed, field.nics, Workload(qps=count))

    def screen() -> dict[str, Findings]:
        return testbed.shared.once(
            "RDMA screening", lambda: field.survey(with_queue_pairs(1), metric)
        )

    latency = PerftestCarrier(testbed, field.nics, Workload("ib_write_lat", 2))
    return Bench(field, Tool(with_queue_pairs, latency, rdma=True), screen)
