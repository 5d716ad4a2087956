"""MPI micro-benchmarks and collective trials. Python plans and judges; a C engine moves data."""
