"""Many small files under /sys or /proc, read by one grep."""

import re

_LINE = re.compile(r"(/(?:[0-9a-f]{4}:[0-9a-f]{2}(?::[0-9a-f]{2}\.[0-7])?(?=/)|[^:])*):(.*)")


def command(*patterns: str) -> str:
    """Files that are absent or unreadable are left out of the answer: unknown, not zero."""
    return f"grep -sH '' {' '.join(patterns)}; true"


def parse(text: str) -> dict[str, str]:
    """Path to content. The paths may hold PCI addresses, and no other colon."""
    files: dict[str, list[str]] = {}
    for line in text.splitlines():
        if match := _LINE.match(line):
            files.setdefault(match[1], []).append(match[2].strip())
    return {path: "\n".join(lines) for path, lines in files.items()}
