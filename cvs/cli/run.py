"""Run checks on a cluster and write a report. With no family, all that apply, cheapest first.

Other arguments go to pytest: -k node03, -m rdma, --lf (only the last failures), -n 4, -x.
--baseline OLD fails what dropped against an earlier run, by over --baseline-tolerance (10%).
Exit status: 0 passed, 1 failed or not measured, 2 interrupted, 4 bad input, 5 nothing checked.
"""

import argparse
import os
import shlex

from cvs import bundled
from cvs.cli import arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_families(parser)
    arguments.add_inputs(parser)
    arguments.add_out(parser)


def main(options: argparse.Namespace) -> int:
    from cvs.plugin import launch

    checks = arguments.selection(options.rest)
    arguments.inputs(options)  # Before a folder is made for the results.
    ours = [f"--cvs-out={arguments.out_folder(options)}", f"--cvs-rerun={_rerun(options)}"]
    ours += ["--cvs-gate"] if str(bundled.CHECKS) in checks else []
    quiet = ["-q", "--no-header", "--no-summary", "--tb=line"]
    return launch.run([*quiet, *arguments.input_options(options), *ours, *checks])


def _rerun(options: argparse.Namespace) -> str:
    """Without --out, so that the rerun leaves this run's report alone."""
    words = ["cvs", "run", *(word for word in options.rest if word != "--lf")]
    if options.cluster_file != os.environ.get("CLUSTER_FILE"):
        words += ["--cluster_file", options.cluster_file]
    if options.nodes:
        words += ["--nodes", options.nodes]
    if options.config_file:
        words += ["--config_file", options.config_file]
    return shlex.join([*words, "--lf"])
