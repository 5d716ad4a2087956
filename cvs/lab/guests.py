"""Hosts of the RDMA lab: QEMU guests with Soft-RoCE, which run this machine's /usr read-only."""

import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from cvs.lab import network
from cvs.lab.guest_kernel import BARE_MACHINE, QEMU
from cvs.lab.spec import CONTROLLER_ADDRESS, FOLDER, Kernel, Lab, interface

_MEBIBYTES = 512
_FOLDERS = ("proc", "sys", "dev", "usr", "tmp", "root", "run/sshd", "etc/ssh")
_COPIED = ("/etc/ld.so.cache", "/etc/libibverbs.d/rxe.driver", "/etc/hosts")
# Hardening is slow when emulated: with random addresses QEMU translates a program at each start.
_KERNEL_ARGUMENTS = (
    "console=ttyS0 quiet panic=-1 mitigations=off nokaslr cryptomgr.notests "
    "norandmaps init_on_alloc=0 no_timer_check tsc=reliable"
)
_SSHD_CONFIG = """\
HostKey /etc/ssh/host_key
AuthorizedKeysFile /etc/ssh/user_key.pub
PasswordAuthentication no
StrictModes no
MaxSessions 64
LogLevel ERROR
"""


def command(lab: Lab, node: str, kernel: Kernel) -> list[str]:
    """Write the guest's first file system, and return what boots it in the node's namespace."""
    words = [QEMU, *BARE_MACHINE, "-m", str(_MEBIBYTES), "-accel", "kvm" if kernel.kvm else "tcg"]
    words += ["-kernel", f"{kernel.folder}/vmlinuz", "-append", _KERNEL_ARGUMENTS]
    words += ["-initrd", str(_initramfs(lab, node, kernel))]
    words += ["-serial", f"file:{FOLDER / node / 'console.log'}", "-serial", "stdio"]
    words += ["-virtfs", "local,path=/usr,mount_tag=usr,security_model=none,readonly=on"]
    number = lab.nodes.index(node) + 1
    for at, name in enumerate(network.interfaces(lab)):
        words += ["-netdev", f"tap,id={name},ifname={network.tap(name)},script=no,downscript=no"]
        card = f"virtio-net-pci,netdev={name},mac=52:54:00:00:{at:02x}:{number:02x},romfile="
        words += ["-device", card]
    return words


def _initramfs(lab: Lab, node: str, kernel: Kernel) -> Path:
    root, archive = FOLDER / node / "root", FOLDER / node / "initramfs"
    shutil.copytree(Path(kernel.folder, "modules"), root / "modules")
    for name in _FOLDERS:
        (root / name).mkdir(0o755, parents=True)
    for name in ("bin", "sbin", "lib", "lib64"):
        (root / name).symlink_to(f"usr/{name}")
    shutil.copytree("/etc/alternatives", root / "etc/alternatives", symlinks=True)
    for name, content in _files(lab, node).items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_bytes(content.read_bytes() if isinstance(content, Path) else content)
        (root / name).chmod(0o700)
    names = "".join(f"{path.relative_to(root)}\n" for path in sorted(root.rglob("*")))
    with archive.open("wb") as file:
        pack = ["busybox", "cpio", "-o", "-H", "newc"]
        subprocess.run(pack, input=names.encode(), stdout=file, cwd=root, check=True)
    shutil.rmtree(root)
    return archive


def _files(lab: Lab, node: str) -> dict[str, Path | bytes]:
    devices = (f"link add {lab.device(r)} type rxe netdev {interface(r)}\n" for r in lab.rails)
    written = {
        "settings": f"node={node}\n",
        "links": "".join(f"{line}\n" for line in _links(lab, node)),
        "devices": "".join(devices),
        "etc/passwd": "root:*:0:0::/root:/bin/sh\nsshd:*:100:65534::/run/sshd:/bin/false\n",
        "etc/group": "root:*:0:\n",
        "etc/ssh/sshd_config": _SSHD_CONFIG,
    }
    return {
        "init": Path(__file__).with_name("guest_init.sh"),
        "busybox": Path(shutil.which("busybox") or "busybox"),
        **{f"etc/ssh/{key}": FOLDER / key for key in ("host_key", "user_key.pub")},
        **{name.lstrip("/"): Path(name) for name in _COPIED},
        **{name: text.encode() for name, text in written.items()},
    }


def _links(lab: Lab, node: str) -> Iterator[str]:
    for rail in lab.rails:
        yield f"link set eth{rail + 1} name {interface(rail)}"
    yield from network.addresses(lab, node)
    yield from network.host_faults(lab, node)
    yield f"route add default via {CONTROLLER_ADDRESS}"
