"""Parses the metadata and attributes that a module keeps as text."""

import re

from gpubuild.ir.llvm.syntax import NAME, unquote

_NODE = re.compile(r"^(![-\w$.]+) = (?:distinct )?!\{(.*)\}$", re.M)
_ITEM = re.compile(rf'!"[^"]*"|!\d+|@{NAME}|\bi\d+ (?:-?\d+|true|false)')
_ATTRIBUTES = re.compile(r"^attributes (#\d+) = \{(.*)\}$", re.M)
_GROUP = re.compile(r"#\d+")


class Metadata:
    """Nodes are identified as in the text, such as "!7". A missing node has no items."""

    def __init__(self, text: str) -> None:
        self._nodes: dict[str, str] = dict(_NODE.findall(text))
        self._groups: dict[str, str] = dict(_ATTRIBUTES.findall(text))

    def items(self, node: str) -> list[str]:
        return _ITEM.findall(self._nodes.get(node, ""))

    def child(self, node: str, *path: str) -> str:
        """Follow `path` from `node`. Intel's nodes hold their name, then their children."""
        for name in path:
            named = (item for item in self.items(node) if self.items(item)[:1] == [f'!"{name}"'])
            node = next(named, "")
        return node

    def numbers(self, node: str) -> list[int]:
        words = (item.partition(" ")[2] for item in self.items(node) if item[0] == "i")
        return [int(word == "true") if word.isalpha() else int(word) for word in words]

    def texts(self, node: str) -> list[str]:
        return [unquote(item[1:]) for item in self.items(node) if item[1] == '"']

    def kernels(self) -> set[str]:
        """Return the functions that Intel's metadata lists, except those marked as helpers."""
        return {
            items[0]
            for items in map(self.items, self.items("!igc.functions"))
            if items and not any(self.numbers(self.child(items[-1], "function_type")))
        }

    def attached(self, trailer: str, kind: str) -> str:
        match = re.search(rf"!{kind} (!\d+)", trailer)
        return match[1] if match else ""

    def attributes(self, trailer: str) -> str:
        return "".join(self._groups.get(group, "") for group in _GROUP.findall(trailer))
