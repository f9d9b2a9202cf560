"""Write gpubuild/ir/spirv/grammar.json from a folder of Khronos's SPIR-V grammar files.

    python tools/spirv_table.py $VULKAN_SDK/include/spirv/unified1

The table keeps only the facts that the codec needs: names, numbers and operand layouts.
"""

import json
import sys
from pathlib import Path
from typing import Any

TABLE = Path(__file__).parent.parent / "gpubuild/ir/spirv/grammar.json"
NAMED_ENUMS = {"Capability", "Decoration", "ExecutionModel", "StorageClass"}
PLAIN_KINDS = {
    "IdResultType": "type",
    "IdResult": "result",
    "LiteralString": "text",
    "LiteralContextDependentNumber": "rest",
    "PairLiteralIntegerIdRef": "word,id",
    "PairIdRefLiteralInteger": "id,word",
    "PairIdRefIdRef": "id,id",
}


def table(folder: Path) -> dict[str, dict[Any, Any]]:
    core = json.loads((folder / "spirv.core.grammar.json").read_bytes())
    glsl = json.loads((folder / "extinst.glsl.std.450.grammar.json").read_bytes())
    enums = {
        kind["kind"]: kind["enumerants"]
        for kind in core["operand_kinds"]
        if kind["kind"] in NAMED_ENUMS or any("parameters" in e for e in kind.get("enumerants", ()))
    }

    def layout(operands: list[dict[str, str]]) -> str:
        return " ".join(
            spell(operand["kind"]) + "*" * (operand.get("quantifier") == "*")
            for operand in operands
        )

    def spell(kind: str) -> str:
        if kind in enums:
            return kind
        return PLAIN_KINDS.get(kind, "id" if kind.startswith("Id") else "word")

    sections: dict[str, dict[Any, Any]] = {
        "about": {
            "source": "The Khronos Group's SPIR-V grammar (SPIRV-Headers, MIT licence)",
            "version": "{major_version}.{minor_version} revision {revision}".format(**core),
        },
        "instructions": {
            i["opcode"]: [i["opname"][2:], layout(i.get("operands", [])), i.get("capabilities", [])]
            for i in core["instructions"]
        },
        "GLSL.std.450": {i["opcode"]: i["opname"] for i in glsl["instructions"]},
        "capability needs": {
            e["enumerant"]: [e.get("capabilities", []), e.get("extensions", []), e.get("version")]
            for e in enums["Capability"]
        },
    }
    for kind, members in enums.items():
        sections[kind] = {
            int(str(e["value"]), 0): [e["enumerant"], layout(e.get("parameters", []))]
            for e in members
        }
    sections["about"]["masks"] = [
        k["kind"]
        for k in core["operand_kinds"]
        if k["kind"] in enums and k["category"] == "BitEnum"
    ]
    return sections


def main() -> None:
    # One entry a line, so that an update reads well as a diff.
    sections = [
        f'"{name}": {{\n' + ",\n".join(f'"{k}": {json.dumps(v)}' for k, v in rows.items()) + "\n}"
        for name, rows in table(Path(sys.argv[1])).items()
    ]
    TABLE.write_text("{\n" + ",\n".join(sections) + "\n}\n")


if __name__ == "__main__":
    main()
