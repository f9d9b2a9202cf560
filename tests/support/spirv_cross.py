"""Compares gpubuild's reflection (actual) with `spirv-cross --reflect` (expected).

As a script, it checks each x.spv and x.json in a directory built with `debug = "names"`.
"""

import json
import re
import struct
import subprocess
import sys
from pathlib import Path

SCALARS = {
    "float32": ("float", ""), "float64": ("double", "d"), "float16": ("float16_t", "f16"),
    "int32": ("int", "i"), "uint32": ("uint", "u"), "bool": ("bool", "b"),
    **{f"{u}int{n}": (f"{u}int{n}_t", f"{u or 'i'}{n}") for u in ("", "u") for n in (8, 16, 64)},
}  # fmt: skip
LISTS = {
    "ubos": ["uniform_buffer"],
    "ssbos": ["storage_buffer"],
    "textures": ["combined_image_sampler", "uniform_texel_buffer"],
    "separate_images": ["sampled_image", "uniform_texel_buffer"],
    "separate_samplers": ["sampler"],
    "images": ["storage_image", "storage_texel_buffer"],
    "subpass_inputs": ["input_attachment"],
    "acceleration_structures": ["acceleration_structure"],
}
MODES = {
    "vertex": "vert", "fragment": "frag", "compute": "comp", "geometry": "geom",
    "tesscontrol": "tesc", "tesseval": "tese", "raygen": "rgen", "intersect": "rint",
    "anyhit": "rahit", "closest": "rchit", "miss": "rmiss", "callable": "rcall",
}  # fmt: skip


def compare(module, actual):
    """Raise `AssertionError` for a difference, or `CalledProcessError` if spirv-cross fails."""
    process = subprocess.run(["spirv-cross", module, "--reflect"], capture_output=True, check=True)
    Comparison(actual, json.loads(process.stdout)).run()


def assert_equal(actual, expected, label):
    assert actual == expected, f"{label}: gpubuild reports {actual!r}, spirv-cross {expected!r}"


def assert_same_name(actual, expected):
    # spirv-cross generates missing names, and converts the others to GLSL identifiers.
    if actual and not re.fullmatch(r"_m?\d+|", expected):
        assert_equal(*(re.sub(r"[\W_]", "", name) for name in (actual, expected)), "name")


def get_glsl_pattern(type):
    if type["kind"] == "opaque":
        return {"sampler": "sampler(Shadow)?"}.get(type["name"], "accelerationStructure...?")
    name, prefix = SCALARS[type["scalar"]]
    if type["kind"] == "image":
        if type["dimension"] == "subpass":
            return prefix + "subpassInput" + "MS" * type["multisampled"]
        shape = type["dimension"].title().replace("Rect", "2DRect") + "MS" * type["multisampled"]
        shadow = "(Shadow)?" * (type["depth"] is not False)
        return f"{prefix}(sampler|texture|image){shape}{'Array' * type['arrayed']}{shadow}"
    if type["kind"] == "matrix":
        rows = f"x{type['rows']}" * (type["rows"] != type["columns"])
        return f"{prefix}mat{type['columns']}{rows}"
    return f"{prefix}vec{type['count']}" if type["kind"] == "vector" else name


class Comparison:
    def __init__(self, actual, expected):
        self.actual, self.expected, self.compared = actual, expected, set()
        self.constants = expected.get("specialization_constants", [])

    def run(self):
        (entry,), (expected_entry,) = self.actual["entry_points"], self.expected["entryPoints"]
        assert_equal(entry["name"], expected_entry["name"], "entry point")
        if expected_entry["mode"] != "???":  # its name for task and mesh shaders
            assert_equal(MODES.get(entry["stage"], entry["stage"]), expected_entry["mode"], "stage")
        # It reports zeros for the execution mode LocalSizeId.
        for axis, size in enumerate(expected_entry.get("workgroup_size", [])):
            if expected_entry["workgroup_size_is_spec_constant_id"][axis]:
                assert_equal(entry["workgroup_size_ids"][axis], size, "workgroup size's id")
            elif size:
                assert_equal(entry["workgroup_size"][axis], size, "workgroup size")
        self.compare_bindings(entry["bindings"])
        for key in "inputs", "outputs":
            for actual, expected in self.pair_items(
                entry[key], self.expected.get(key, []), "location"
            ):
                assert_equal(actual["index"], expected.get("index", 0), "index")
                self.compare_variable(actual, expected)
        for pair in self.pair_items(
            entry["push_constants"], self.expected.get("push_constants", [])
        ):
            self.compare_variable(*pair)
        for actual, expected in self.pair_items(
            self.actual["spec_constants"], self.constants, "id"
        ):
            assert_same_name(actual["name"], expected["name"])
            assert_equal(SCALARS[actual["scalar"]][0], expected["type"], "constant's type")
            if "default_value" in expected:
                defaults = actual["default"], expected["default_value"]
                assert_equal(*(struct.pack("f", default) for default in defaults), "default")

    def pair_items(self, actual, expected, *keys):
        assert_equal(len(actual), len(expected), f"the number with {keys}")

        def order(item):
            name = item["name"] if not re.fullmatch(r"[_\d]+", item["name"]) else ""
            return [-1 if item.get(key) is None else item[key] for key in keys], name

        pairs = list(zip(sorted(actual, key=order), sorted(expected, key=order), strict=True))
        for a, b in pairs:
            assert_equal(order(a)[0], order(b)[0], keys)
        return pairs

    def compare_bindings(self, bindings):
        listed = [
            resource | {"list": key} for key in LISTS for resource in self.expected.get(key, [])
        ]
        names = {resource["name"] for resource in listed}
        renamed = [
            b if b["name"] in names else b | {"name": self.get_block_name(b)} for b in bindings
        ]
        for actual, expected in self.pair_items(renamed, listed, "set", "binding"):
            assert actual["descriptor_type"] in LISTS[expected["list"]], (actual, expected)
            assert_equal(
                actual["input_attachment_index"],
                expected.get("input_attachment_index"),
                "attachment",
            )
            element = self.compare_variable(actual, expected)
            if "block_size" in expected:
                assert_equal(
                    self.actual["structs"][element["index"]]["size"], expected["block_size"], "size"
                )
            if expected["list"] == "ssbos":
                flags = actual["access"] in ("read", "none"), actual["access"] in ("write", "none")
                assert_equal(flags, ("readonly" in expected, "writeonly" in expected), "access")
            if expected["list"] == "images":
                assert_equal(element["format"], expected.get("format"), "format")

    def get_block_name(self, variable):
        """spirv-cross names most blocks after their type."""
        type = variable["type"]
        while type["kind"] == "array":
            type = type["element"]
        return (
            self.actual["structs"][type["index"]]["name"] if "index" in type else variable["name"]
        )

    def compare_variable(self, actual, expected):
        if expected["name"] != self.get_block_name(actual):
            assert_same_name(actual["name"], expected["name"])
        return self.compare_type(actual["type"], expected)

    def compare_type(self, type, expected):
        if "array_stride" in expected:
            assert_equal(type["stride"], expected["array_stride"], "array stride")
        sizes = list(
            zip(expected.get("array", []), expected.get("array_size_is_literal", []), strict=True)
        )
        for size, is_literal in reversed(sizes):
            ids = {constant["variable_id"]: constant["id"] for constant in self.constants}
            assert_equal(type["count_id"], None if is_literal else ids.get(size), "array size's id")
            if is_literal:
                assert_equal(type["count"] or 0, size, "array size")
            type = type["element"]
        assert_equal(type["kind"] == "pointer", "physical_pointer" in expected, "pointer")
        type = type.get("pointee", type)
        if type["kind"] == "struct":
            self.compare_struct(type["index"], expected["type"])
        else:
            # A pointee is in its table of types even if it is not a struct.
            description = self.expected.get("types", {}).get(
                expected["type"], {"name": expected["type"]}
            )
            assert re.fullmatch(get_glsl_pattern(type), description["name"]), (type, expected)
        if type["kind"] == "matrix":
            layout = expected.get("matrix_stride"), "row_major" in expected
            assert_equal((type["stride"], type["row_major"]), layout, "matrix layout")
        return type

    def compare_struct(self, index, id):
        if (index, id) not in self.compared:
            self.compared.add((index, id))
            actual, expected = self.actual["structs"][index], self.expected["types"][id]
            assert_same_name(actual["name"], expected["name"])
            for member, expected_member in zip(actual["members"], expected["members"], strict=True):
                assert_same_name(member["name"], expected_member["name"])
                for key in "offset", "location":
                    assert_equal(member[key], expected_member.get(key), key)
                self.compare_type(member["type"], expected_member)


if __name__ == "__main__":
    counts = {"agree": 0, "differ": 0, "unreadable by spirv-cross": 0}
    for path in sorted(Path(sys.argv[1]).rglob("*.spv")):
        try:
            compare(path, json.loads(path.with_suffix(".json").read_bytes()))
            counts["agree"] += 1
        except subprocess.CalledProcessError:
            counts["unreadable by spirv-cross"] += 1
        except (AssertionError, LookupError, ValueError) as error:
            counts["differ"] += 1
            print(f"{path}: {error!r}")
    print(counts)
    sys.exit(counts["differ"] > 0)
