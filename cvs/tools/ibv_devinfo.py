"""`ibv_devinfo`, from rdma-core: the ports that the verbs library can open."""

from cvs.tools import shell

COMMAND = shell.filtered("ibv_devinfo", "awk '$1 ~ /^(hca_id|port|active_mtu):/ {print $1, $2}'")
NO_DEVICES = ("No IB devices found", "Failed to get IB devices list", "Failed to open device")


def active_mtus(text: str) -> dict[str, int]:
    """By device/port."""
    mtus, seen = {}, {"hca_id:": "", "port:": ""}
    for name, value, *_ in ([*line.split(), "", ""] for line in text.splitlines()):
        seen[name] = value
        if name == "active_mtu:" and value.isdecimal():
            mtus[f"{seen['hca_id:']}/{seen['port:']}"] = int(value)
    return mtus
