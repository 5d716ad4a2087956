"""Writes the files that are made from the code: the results schema and the key reference."""

import json
from collections.abc import Iterator
from pathlib import Path

from cvs.config.cluster import cluster_schema
from cvs.config.schema import Schema
from cvs.config.settings import config_schema
from cvs.results import store

KEYS_PAGE = Path(__file__).resolve().parents[1] / "docs" / "keys.md"

_HEAD = """\
# Every key

Made from the JSON schemas by `scripts/generate.py`. [Configuration](configuration.md) has the
rules that hold for all keys. `*` stands for a name of your choosing.
"""


def keys_page() -> str:
    sections = {"Cluster file": cluster_schema()}
    sections |= {f"Config: `{name}`": part for name, part in config_schema()["properties"].items()}
    lines = [_HEAD]
    for title, schema in sections.items():
        found = list(_keys(schema, ""))
        lines += [
            f"## {title}\n",
            *([schema["description"], ""] if "description" in schema else []),
        ]
        if rows := [_row(name, key) for name, key in found if "ignored" not in key]:
            lines += ["| Key | Type | Default | Meaning |", "|---|---|---|---|", *rows, ""]
        if ignored := [f"`{name}`" for name, key in found if "ignored" in key]:
            lines.append(f"Accepted and not acted on: {', '.join(ignored)}.\n")
    return "\n".join(lines)


def _keys(schema: Schema, prefix: str) -> Iterator[tuple[str, Schema]]:
    members = dict(schema.get("properties", {}))
    if others := schema.get("additionalProperties"):
        members["*"] = others
    for name, member in members.items():
        if "description" in member or "ignored" in member:
            yield prefix + name, member
        yield from _keys(member, f"{prefix}{name}.")
        yield from _keys(member.get("items", {}), f"{prefix}{name}[].")


def _row(name: str, key: Schema) -> str:
    choices = key.get("enum") or key.get("items", {}).get("enum")
    kind = ", ".join(filter(None, (str(key.get("type", "")), key.get("unit"))))
    default = f"`{json.dumps(key['default'])}`" if key.get("default") not in (None, {}, []) else ""
    meaning = key["description"] + (f" One of {', '.join(map(str, choices))}." if choices else "")
    return f"| `{name}` | {kind} | {default} | {meaning.replace('|', '&#124;')} |"


if __name__ == "__main__":
    store.SCHEMA_FILE.write_text(json.dumps(store.schema(), indent=1) + "\n")
    KEYS_PAGE.write_text(keys_page())
