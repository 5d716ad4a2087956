"""Sends or receives TCP flows, each on a NIC of its own. Needs Python 3.6 and nothing else.

The request is {"role": "receive" or "send", "seconds", "streams", "echo", "flows": [...]}. With
"echo" the ends bounce one byte, for latency. A receiver prints {"ports": ...} when it listens.
Both ends print one JSON line for each flow.
"""

import json
import socket
import statistics
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Callable, Dict, List

Flow = Dict[str, Any]

CHUNK = 1 << 18
CONNECT_SECONDS = 4.0
WARM_UP_SECONDS = 0.25  # Slow start and the first burst are not measured.
MOST_ECHOES = 500
SO_BINDTODEVICE = 25

printing = threading.Lock()


def say(message: Dict[str, Any]) -> None:
    with printing:
        print(json.dumps(message), flush=True)


def bound_socket(flow: Flow, port: int) -> socket.socket:
    sock = socket.socket(socket.AF_INET6 if ":" in flow["address"] else socket.AF_INET)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        # An address alone would let the kernel route round a dead NIC.
        sock.setsockopt(socket.SOL_SOCKET, SO_BINDTODEVICE, flow["interface"].encode())
    except PermissionError:  # Before Linux 5.7 only root may.
        say({"id": flow["id"], "unpinned": True})
    sock.bind((flow["address"], port))
    return sock


def connected(flow: Flow) -> socket.socket:
    sock = bound_socket(flow, 0)
    sock.settimeout(CONNECT_SECONDS)
    sock.connect((flow["peer"], flow["port"]))
    return sock


def receive_stream(listener: socket.socket, seconds: float) -> float:
    """Gb/s, over a window that starts after the warm-up."""
    buffer = bytearray(CHUNK)
    with listener.accept()[0] as sock:
        start = time.monotonic() + WARM_UP_SECONDS
        end, count = start + seconds, 0
        while time.monotonic() < end:
            sock.settimeout(max(end - time.monotonic(), 0.001))
            try:
                received = sock.recv_into(buffer)
            except socket.timeout:
                break
            if not received:
                raise ConnectionError("the sender stopped early")
            if time.monotonic() >= start:
                count += received
        return count * 8e-9 / (time.monotonic() - start)


def send_stream(flow: Flow, seconds: float) -> float:
    """Send until the receiver has had enough, and hangs up."""
    data = bytes(CHUNK)
    with connected(flow) as sock:
        end = time.monotonic() + WARM_UP_SECONDS + seconds + 1
        while time.monotonic() < end:
            sock.settimeout(max(end - time.monotonic(), 0.001))
            try:
                sock.send(data)
            except (ConnectionError, socket.timeout):
                break
    return 0.0


def time_echoes(listener: socket.socket, seconds: float) -> float:
    """Half of the median round trip, in microseconds."""
    with listener.accept()[0] as sock:
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        sock.settimeout(CONNECT_SECONDS)
        end = time.monotonic() + seconds
        trips: List[float] = []
        while len(trips) < MOST_ECHOES and (not trips or time.monotonic() < end):
            began = time.perf_counter()
            sock.sendall(b".")
            if not sock.recv(1):
                raise ConnectionError("the sender stopped early")
            trips.append(time.perf_counter() - began)
        return statistics.median(trips) / 2 * 1e6


def echo(flow: Flow, seconds: float) -> float:
    with connected(flow) as sock:
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while sock.recv(1):
            sock.sendall(b".")
    return 0.0


def run_flow(flow: Flow, streams: int, stream: Callable[[Flow], float]) -> None:
    try:
        with ThreadPoolExecutor(streams) as pool:
            value = sum(pool.map(stream, [flow] * streams))
        say(
            {"id": flow["id"], "sent": True}
            if "peer" in flow
            else {"id": flow["id"], "value": value}
        )
    except OSError as error:
        say({"id": flow["id"], "error": error.strerror or str(error)})


def listen(flows: List[Flow]) -> Dict[int, socket.socket]:
    listeners = {}
    for flow in flows:
        try:
            listener = bound_socket(flow, flow["port"])
            listener.listen(128)
            listeners[flow["id"]] = listener
        except OSError as error:
            say({"id": flow["id"], "error": f"cannot listen: {error.strerror}"})
    say({"ports": {key: sock.getsockname()[1] for key, sock in listeners.items()}})
    return listeners


def main(request: Dict[str, Any]) -> None:
    flows, seconds, streams = request["flows"], request["seconds"], request["streams"]
    receiving = request["role"] == "receive"
    listeners = listen(flows) if receiving else {}

    def stream(flow: Flow) -> float:
        if receiving:
            receive = time_echoes if request["echo"] else receive_stream
            return receive(listeners[flow["id"]], seconds)
        return (echo if request["echo"] else send_stream)(flow, seconds)

    with ThreadPoolExecutor(len(flows)) as pool:
        for flow in flows:
            if not receiving or flow["id"] in listeners:
                pool.submit(run_flow, flow, streams, stream)


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
