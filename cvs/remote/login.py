"""Proving who we are: key files, ssh-agent, a password."""

import logging
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

import paramiko
from cryptography.exceptions import UnsupportedAlgorithm
from paramiko.pkey import UnknownKeyType

from cvs.remote.route import Route
from cvs.remote.transport import Unreachable

# paramiko logs a traceback for each failed connection; we report the failure ourselves.
logging.getLogger("paramiko").setLevel(logging.CRITICAL)


class Credentials:
    def __init__(self, key_file: str | None, password: str | None) -> None:
        self._chosen = Path(key_file).expanduser() if key_file else None
        self._password = password
        self._keys: dict[Path, paramiko.PKey | str] = {}

    def log_in(self, session: paramiko.Transport, route: Route) -> None:
        # An agent connection for each login: a shared one mixes up the threads' answers.
        with closing(paramiko.Agent()) as agent:
            for key in self._candidates(route, agent):
                with suppress(paramiko.AuthenticationException):
                    session.auth_publickey(route.user, key)
                if session.is_authenticated():
                    return
        if self._password:
            with suppress(paramiko.AuthenticationException):
                session.auth_password(route.user, self._password)
        if not session.is_authenticated():
            trouble = self._keys.get(self._chosen) if self._chosen else None
            detail = f" ({self._chosen} {trouble})" if isinstance(trouble, str) else ""
            raise Unreachable(
                f"login as {route.user} was refused{detail}",
                "Check username and priv_key_file, or add the key to ssh-agent.",
            )

    def _candidates(self, route: Route, agent: paramiko.Agent) -> Iterator[paramiko.PKey]:
        """Files first: an agent with many keys uses up the tries that sshd allows."""
        for path in route.key_files:
            if path not in self._keys:
                self._keys[path] = _read_key(path)
            if isinstance(key := self._keys[path], paramiko.PKey):
                yield key
        yield from agent.get_keys()


def _read_key(path: Path) -> paramiko.PKey | str:
    try:
        return paramiko.PKey.from_path(path)
    except OSError as error:
        return f"cannot be read: {error.strerror}"
    except (TypeError, paramiko.PasswordRequiredException):
        return "needs a passphrase"
    except (ValueError, UnsupportedAlgorithm, UnknownKeyType, paramiko.SSHException):
        return "is not a private key, or needs a passphrase"
