"""Check the input files, and show the checks, limits and commands of a run. Connects to nothing."""

import argparse
from itertools import groupby

from cvs.cli import arguments
from cvs.config import load_cluster, load_config
from cvs.config.platform import GENERIC, profiles
from cvs.text import fold, plural, printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_families(parser)
    arguments.add_inputs(parser)


def main(options: argparse.Namespace) -> int:
    from cvs.plugin import launch

    cluster = load_cluster(arguments.cluster_file(options))
    config = load_config(options.config_file, cluster)
    platform = profiles()[cluster.platform or GENERIC]
    status, checks = launch.collect(
        [*arguments.input_options(options), *arguments.selection(options.rest)]
    )
    lines = [
        f"Cluster   {cluster.name}: {fold(cluster.nodes)}{' (SIMULATED)' * cluster.simulated}",
        f"Platform  {platform.title if cluster.platform else 'to be detected, with its limits'}",
    ]
    for _, in_file in groupby(checks, key=lambda check: check.file):
        own = list(in_file)
        lines += ["", f"{own[0].family}: {own[0].file.name}"]
        for function, alike in groupby(own, key=lambda check: check.function):
            same = list(alike)
            nodes = fold(node for check in same for node in check.nodes)
            lines += [
                f"  {function}: {plural(len(same), 'check')} on {nodes}",
                f"    {same[0].claim}",
            ]
        if plan := own[0].plan:
            lines += (f"  {line}" for line in plan(cluster, config, platform))
    waived = (f"Waived: {name} ({reason})." for name, reason in config.waivers.items())
    print(printable("\n".join([*lines, "", *waived, *cluster.notes, *config.notes]).rstrip()))
    return status
