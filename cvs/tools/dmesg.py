"""The kernel log's reports of faulty hardware."""

import re
from typing import NamedTuple

from cvs.tools import shell


class Trouble(NamedTuple):
    pattern: str
    """For both `grep -E` and Python."""
    cause: str
    remedy: str


_GPU = "Reboot the node; if it comes back, run the maker's diagnostics and replace the GPU."
TROUBLES = (
    # Other Xids are, or may be, the fault of a program.
    Trouble(
        "NVRM: Xid .*: (48|62|64|74|79|92|94|95|119|120|140),|fallen off the bus"
        "|amdgpu.*(GPU reset begin|ring .* timeout|Fatal error|uncorrectable hardware error)"
        "|habanalabs.*(ECC error detected|heartbeat failed|Failed to reset)",
        "a GPU error",
        _GPU,
    ),
    Trouble(
        "PCIe Bus Error: severity=Uncorrect|AER: (Multiple )?Uncorrect",
        "an uncorrected PCIe error",
        "Reseat the card at that address, and its riser.",
    ),
    Trouble(
        "mlx5_core.*(health compromised|firmware internal error|Cable error|High temperature)"
        "|bnxt_(en|re).*(FW STALL|Fatal firmware|Firmware fatal)|NETDEV WATCHDOG",
        "a NIC error",
        "Check the NIC's cable, cooling and firmware, and power-cycle the node.",
    ),
    Trouble(
        "AMD-Vi.*IO_PAGE_FAULT|DMAR: .*fault addr",
        "an IOMMU fault",
        "Boot with iommu=pt, and check that the device's driver matches the kernel.",
    ),
    Trouble(
        "EDAC .* UE |Machine Check Exception|soft lockup - CPU|hard LOCKUP",
        "a CPU or memory error",
        "Read the BMC's event log, and replace the part that it names.",
    ),
)

_ANY = "|".join(trouble.pattern for trouble in TROUBLES)
COMMAND = f"""{shell.AS_ROOT}log=$(dmesg) || log=$(root dmesg) || exit
[ -n "$log" ] || {{ echo "the log is empty" >&2; exit 1; }}
printf '%s\\n' "$log" | grep -aiE '{_ANY}' | tail -n 20 | cut -c 1-300; echo end of log"""


def troubles(text: str) -> dict[Trouble, str]:
    """The latest line of each kind."""
    lines = text.splitlines()
    return {t: line for line in lines for t in TROUBLES if re.search(t.pattern, line, re.I)}
