"""Carries flows with the TCP probe, which needs only python3 on the nodes."""

import json
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from cvs.config.fabric import FabricSettings
from cvs.fabric.flows import Endpoint, Flow, Metric, Reading
from cvs.fabric.nics import Field, with_addresses
from cvs.fabric.schedule import grouped
from cvs.host import Testbed
from cvs.host.backend import Nic
from cvs.payloads import python_command
from cvs.remote import Fleet, Job, Result
from cvs.results import Findings, Limit

# Beyond the flow's own time: Python's start, a refused or silent connection, the warm-up.
_SPARE_SECONDS = 15


def metric(settings: FabricSettings) -> Metric:
    limit = (
        Limit(min=settings.min_bandwidth, source="config file") if settings.min_bandwidth else None
    )
    return Metric("bandwidth", "Gb/s", settings.peer_tolerance / 100, limit)


def bandwidth(testbed: Testbed, nodes: Sequence[str]) -> dict[str, Findings]:
    field, settings = Field(testbed, nodes, with_addresses), testbed.config.fabric
    carrier = TcpCarrier(testbed.fleet, field.nics, settings)
    findings = field.survey(carrier, metric(settings))
    for node in carrier.unpinned & findings.keys():
        findings[node].note(
            "On some nodes TCP flows could not be tied to a NIC (that takes Linux 5.7, or root), "
            "so they followed the routing table."
        )
    return findings


class TcpCarrier:
    def __init__(
        self, fleet: Fleet, nics: Mapping[Endpoint, Nic], settings: FabricSettings
    ) -> None:
        self._fleet = fleet
        self._nics = nics
        self._settings = settings
        self.unpinned: set[str] = set()

    def __call__(self, flows: Sequence[Flow]) -> list[Reading]:
        seconds = self._settings.duration + _SPARE_SECONDS
        first_port = self._settings.first_port
        listening = [
            (
                flow.receiver,
                {"id": at, "port": first_port + flow.receiver.rail if first_port else 0},
            )
            for at, flow in enumerate(flows)
        ]
        # A receiver may have to wait for the slowest other receiver, and then for its senders.
        with self._fleet.started(self._commands("receive", listening), 3 * seconds) as receivers:
            deadline = time.monotonic() + seconds
            ports = {at: port for job in receivers.values() for at, port in _ports(job, deadline)}
            sending = [
                (flow.sender, {"id": at, "peer": self._address(flow.receiver), "port": ports[at]})
                for at, flow in enumerate(flows)
                if at in ports
            ]
            with self._fleet.started(self._commands("send", sending), seconds) as senders:
                sent = {node: job.result() for node, job in senders.items()}
            deadline = time.monotonic() + _SPARE_SECONDS
            for at, flow in enumerate(flows):
                if at in ports and "sent" in _said(sent[flow.sender.node], at):
                    receivers[flow.receiver.node].wait_for(rf'"id": {at}, "(bits|error)', deadline)
        received = {node: job.result() for node, job in receivers.items()}
        return [
            self._reading(
                at,
                flow,
                sent.get(flow.sender.node) if at in ports else None,
                received[flow.receiver.node],
            )
            for at, flow in enumerate(flows)
        ]

    def _reading(self, at: int, flow: Flow, sent: Result | None, received: Result) -> Reading:
        heard = _said(received, at)
        if sent is None:
            return Reading(
                flow, None, heard.get("error") or received.reason, flow.receiver, (received,)
            )
        results, told = (sent, received), _said(sent, at)
        self.unpinned.update(
            r.node for r, said in ((sent, told), (received, heard)) if "unpinned" in said
        )
        if isinstance(rate := heard.get("bits_per_second"), int | float):
            return Reading(flow, rate / 1e9, results=results)
        if not told.keys() & {"error", "sent"}:
            return Reading(flow, None, sent.reason, flow.sender, results)
        if received.unreachable or not (received.ok or received.problem):
            return Reading(flow, None, received.reason, flow.receiver, results)
        return Reading(
            flow, None, told.get("error") or heard.get("error") or "no data", results=results
        )

    def _commands(self, role: str, ends: list[tuple[Endpoint, dict[str, Any]]]) -> dict[str, str]:
        settings, commands = self._settings, {}
        for node, own in grouped(ends, lambda end: end[0].node).items():
            flows = [details | self._place(endpoint) for endpoint, details in own]
            request = {"role": role, "seconds": settings.duration, "streams": settings.streams}
            commands[node] = python_command("tcp_probe", request | {"flows": flows})
        return commands

    def _place(self, endpoint: Endpoint) -> dict[str, str]:
        interface = self._nics[endpoint].interface
        assert interface
        return {"interface": interface.name, "address": interface.addresses[0]}

    def _address(self, endpoint: Endpoint) -> str:
        return self._place(endpoint)["address"]


def _ports(receiver: Job, deadline: float) -> list[tuple[int, int]]:
    match = receiver.wait_for(r'^\{"ports": (\{("\d+": \d+(, )?)*\})\}$', deadline)
    return [(int(at), port) for at, port in json.loads(match[1]).items()] if match else []


def _said(result: Result, flow_id: int) -> dict[str, Any]:
    said: dict[str, Any] = {}
    for line in result.stdout.splitlines():
        if line.startswith(f'{{"id": {flow_id},'):
            with suppress(ValueError):
                said |= json.loads(line)
    return said
