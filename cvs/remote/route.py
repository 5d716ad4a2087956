"""How to reach one host: the cluster file first, then the user's ssh configuration."""

import getpass
import re
import shutil
import subprocess
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from cvs.config import Cluster
from cvs.remote.transport import Unreachable

_HOP = re.compile(r"(?:ssh://)?(?:(.+)@)?(?:\[(.+)\]|([^:]+))(?::(\d+))?")
_USUAL_KEYS = ["~/.ssh/id_ed25519", "~/.ssh/id_ecdsa", "~/.ssh/id_rsa"]
_MOST_HOPS = 8


@dataclass(frozen=True)
class Route:
    host: str
    port: int
    user: str
    key_files: tuple[Path, ...]
    known_hosts: Path
    known_as: str
    accept_new_key: bool
    jump: "Route | None"
    proxy_command: str | None


def to_node(cluster: Cluster, name: str) -> Route:
    return _resolve(cluster, name, cluster.username, cluster.nodes[name].port, cluster.jump_host, 0)


def _resolve(
    cluster: Cluster, name: str, user: str | None, port: int | None, jumps: str | None, depth: int
) -> Route:
    options = _ssh_options(cluster, name, user, port)

    def option(key: str, otherwise: str) -> str:
        return options[key][0] if options[key] else otherwise

    host = option("hostname", name).lower()
    user = user or option("user", getpass.getuser())
    port = port or int(option("port", "22"))
    tokens = {"%h": host, "%p": str(port), "%r": user, "%n": name, "%%": "%"}
    tokens |= {"%d": str(Path.home()), "%u": getpass.getuser()}

    def expand(text: str) -> str:
        return re.sub("%.", lambda token: tokens.get(token[0], token[0]), text)

    keys = [*filter(None, [cluster.priv_key_file])]
    keys += map(expand, options["identityfile"] or _USUAL_KEYS)
    usual_file = expand(option("userknownhostsfile", "~/.ssh/known_hosts").split()[0])
    jumps = jumps or option("proxyjump", "")
    return Route(
        host=host,
        port=port,
        user=user,
        key_files=tuple(dict.fromkeys(Path(key).expanduser() for key in keys)),
        known_hosts=Path(cluster.known_hosts or usual_file).expanduser(),
        known_as=option("hostkeyalias", host if port == 22 else f"[{host}]:{port}"),
        accept_new_key=option("stricthostkeychecking", "ask") not in ("true", "yes"),
        jump=_last_hop(cluster, jumps, depth + 1) if jumps else None,
        proxy_command=expand(option("proxycommand", "")) or None,
    )


def _last_hop(cluster: Cluster, jumps: str, depth: int) -> Route:
    earlier, _, last = jumps.rpartition(",")
    hop = _HOP.fullmatch(last)
    if hop is None or depth > _MOST_HOPS:
        problem = f"the jump host {jumps!r} is malformed, or reached through itself"
        raise Unreachable(problem, "Correct jump_host or ProxyJump.")
    name, port = hop[2] or hop[3], int(hop[4]) if hop[4] else None
    configured = _ssh_options(cluster, name, None, port)["user"]
    # ssh -G always names a user; only one that differs from ours was really configured.
    own_login = next((login for login in configured if login != getpass.getuser()), None)
    return _resolve(cluster, name, hop[1] or own_login or cluster.username, port, earlier, depth)


def _ssh_options(
    cluster: Cluster, name: str, user: str | None, port: int | None
) -> dict[str, list[str]]:
    """Ask ssh itself: paramiko's parser silently skips Include."""
    options: dict[str, list[str]] = defaultdict(list)
    config = Path(cluster.ssh_config).expanduser()
    if cluster.ssh_config.lower() == "none" or not config.is_file() or not shutil.which("ssh"):
        return options
    command = ["ssh", "-G", "-F", str(config)]
    command += ["-l", user] if user else []
    command += ["-p", str(port)] if port else []
    try:
        answer = subprocess.run(
            [*command, "--", name],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=True,
            timeout=cluster.connect_timeout,
        )
    except subprocess.SubprocessError as error:
        said = str(getattr(error, "stderr", "") or error).strip()
        raise Unreachable(f"ssh cannot read {config}: {said}", f"Correct {config}.") from None
    for line in answer.stdout.splitlines():
        key, _, value = line.partition(" ")
        options[key].append(value)
    return options
