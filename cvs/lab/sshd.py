"""A lab host's SSH server. It is a pip package, so that the lab needs no system service."""

import asyncio
from contextlib import suppress

import asyncssh

from cvs.lab.spec import FOLDER

_PIPE = asyncio.subprocess.PIPE
_GONE = (OSError, asyncssh.Error)


async def _copy(
    source: asyncio.StreamReader | asyncssh.SSHReader[bytes],
    sink: asyncio.StreamWriter | asyncssh.SSHWriter[bytes],
) -> None:
    """Read to the end even if the sink has gone, so that the writer never blocks."""
    with suppress(*_GONE):
        while data := await source.read(1 << 16):
            with suppress(*_GONE):
                sink.write(data)
                await sink.drain()


async def _serve(session: asyncssh.SSHServerProcess[bytes]) -> None:
    shell = await asyncio.create_subprocess_shell(
        session.command or "sh", stdin=_PIPE, stdout=_PIPE, stderr=_PIPE, start_new_session=True
    )
    assert shell.stdin and shell.stdout and shell.stderr
    stdin = shell.stdin
    feeding = asyncio.ensure_future(_copy(session.stdin, stdin))
    feeding.add_done_callback(lambda _: stdin.close())
    await asyncio.gather(_copy(shell.stdout, session.stdout), _copy(shell.stderr, session.stderr))
    while shell.returncode is None:  # wait() would also wait for stdin, which is still open.
        await asyncio.sleep(0.002)
    feeding.cancel()
    session.exit(shell.returncode if shell.returncode >= 0 else 128 - shell.returncode)


async def main() -> None:
    server = await asyncssh.listen(
        "0.0.0.0",
        22,
        server_host_keys=[str(FOLDER / "host_key")],
        authorized_client_keys=str(FOLDER / "user_key.pub"),
        process_factory=_serve,
        encoding=None,
        config=None,
    )
    print("listening", flush=True)
    await server.wait_closed()


if __name__ == "__main__":
    asyncio.run(main())
