"""RDMA bandwidth and latency of every NIC, measured by perftest."""
