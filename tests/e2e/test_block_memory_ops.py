"""Generated kernels match a model and write no guard word. Set KERNELS for a longer run."""

import os
import random
import re

import numpy as np
import pytest

from support.jit import Program, view_memory

MASK, SIZE, GROUPS, LENGTH, GUARD = 0xFFFFFFFF, 32, 3, 512, 64
KERNELS = int(os.environ.get("KERNELS", 0))
OPENCL = "#define ID get_global_id(0)\n#define LOCAL get_local_id(0)\n"
GENISA = """__attribute__((const)) uint value(uint) __asm__("llvm.genx.GenISA.DCL.SystemValue.i32");
#define ID value(11)
#define LOCAL value(17)
"""
SHAPE = "__attribute__((reqd_work_group_size(32, 1, 1)))"
INDICES = [
    "id + a",
    "id - a",
    "id",
    "a + (id - local) + local",
    "id + 1",
    "b - id",
    "id * 2",
    "id ^ 1",
]


class Kernel:
    """Adds `source[index + shift]` to `target[index]`, for each index in its own range."""

    def __init__(self, seed):
        self._random = random.Random(seed)
        choose = self._random.choice
        self.seed, self.element = seed, choose(["uint", "uint", "ulong", "uint2"])
        self.index_type = choose(["int", "uint", "long", "size_t"])
        self.shape = choose(["straight", "guard", "guard", "return", "loop", "loop", "data"])
        self.index = choose(["id", "id + a"] if self.shape == "loop" else INDICES[:5] * 2 + INDICES)
        self.shift, self.step = choose([0, 0, 1, -3]), choose([1, 1, 2]) * SIZE * GROUPS

    def text(self):
        work = f"target[i] += source[i + {self.shift}];"
        test = "i >= low && i < n"
        body = {
            "straight": f"i += 200; {work}",
            "guard": f"if ({test}) {work}",
            "return": f"if (!({test})) return; {work}",
            "loop": f"for (; i < n; i += {self.step}) {work}",
            "data": f"if ({test} && ((global uint *)source)[i] % 3 != 0) {work}",
        }[self.shape]
        t, element = self.index_type, self.element
        return f"""{SHAPE} kernel void k{self.seed}(
            global {element} *target, global {element} *source,
            int first, int second, int least, int limit) {{
            target += {GUARD}; source += {GUARD};
            {t} a = first, b = second, low = least, n = limit, id = ID, local_ = LOCAL;
            {t} i = {self.index.replace("local", "local_")};
            {body}
        }}"""

    def cases(self):
        """Yield the scalar arguments, the two input buffers and the expected output."""
        choose = self._random.choice
        words = 1 if self.element == "uint" else 2
        for _ in range(4):
            numbers = [
                choose([0, 3, 32, 45, 100]),
                choose([95, 150]),
                choose([0, 0, 5]),
                choose([0, 20, 64, 77, 400]),
            ]
            shape = 2, LENGTH + 2 * GUARD, words
            target, source = np.random.default_rng(self.seed).integers(
                1 << 20, size=shape, dtype="u4"
            )
            yield (
                list(map(np.int32, numbers)),
                target,
                source,
                self._model(target.copy(), source, *numbers),
            )

    def _model(self, target, source, a, b, low, n):
        modulus = {"uint": 1 << 32, "size_t": 1 << 64}.get(self.index_type)
        for id in range(SIZE * GROUPS):
            i = eval(self.index, {"a": a, "b": b, "id": id, "local": id % SIZE})
            i += 200 * (self.shape == "straight")
            i = i % modulus if modulus else i
            is_enabled = self.shape == "straight" or low <= i < n
            if self.shape == "data" and is_enabled:
                is_enabled = source.flat[GUARD * source.shape[1] + i] % 3 != 0
            for index in range(i, n, self.step) if self.shape == "loop" else [i] * int(is_enabled):
                target[GUARD + index] += source[GUARD + index + self.shift]
        return target


def create_kernels(seeds):
    # A negative 32-bit unsigned index would wrap to an address outside the buffer.
    kernels = map(Kernel, seeds)
    return [k for k in kernels if not (k.index_type == "uint" and k.shift < 0)]


def parametrize_seeds(default_count):
    count = KERNELS // 2 or default_count
    ranges = [range(n, min(n + 40, count)) for n in range(0, count, 40)]
    return pytest.mark.parametrize("seeds", ranges, ids=str)


def build(project, text, settings="", target="xe-hpc"):
    project.write({"a.cl": text}).configure(f'targets = ["{target}"]\n{settings}')
    return [d["message"] for d in project.build().diagnostics]


@parametrize_seeds(40)
def test_opencl(project, opencl, seeds):
    kernels = create_kernels(seeds)
    remarks = build(project, OPENCL + "\n".join(kernel.text() for kernel in kernels))
    # A long run has batches with fewer contiguous accesses, and others in which this runtime's
    # optimizer miscompiles a kernel, even from source.
    min_remark_count, options = (
        (len(kernels) / 2, ["-cl-opt-disable"]) if KERNELS else (len(kernels), [])
    )
    assert sum("made a block" in remark for remark in remarks) > min_remark_count
    program = opencl.load(project.read_output("a.cl", "xe-hpc"), *options)
    for kernel in kernels:
        for numbers, target, source, expected in kernel.cases():
            name, size = f"k{kernel.seed}", SIZE * GROUPS
            actual, _ = opencl.run(
                program, target, source, *numbers, kernel=name, size=size, group=SIZE
            )
            assert (actual == expected).all(), (kernel.text(), numbers)


@pytest.mark.parametrize(("target", "write_alignment"), [("xe-hpc", 4), ("gen9", 16)])
@parametrize_seeds(20)
def test_genisa_sends_block_messages_only_from_full_subgroups(
    project, seeds, target, write_alignment
):
    kernels = create_kernels(seeds)
    settings = 'emit = ["ll"]\npasses.block-memory-ops.enabled = true'
    build(project, GENISA + "\n".join(kernel.text() for kernel in kernels), settings, target)
    program = Program((project.out / target / "a.cl.ll").read_text())
    total = 0
    for kernel in kernels:
        word = np.uint32 if kernel.element == "uint" else np.uint64
        size = np.dtype(word).itemsize
        for numbers, target_words, source, expected in kernel.cases():
            # The lanes are independent, so each runs alone and logs its messages.
            messages = [[] for _ in range(SIZE * GROUPS)]
            for id, log in enumerate(messages):

                def read(pointer, log=log, word=word):
                    log.append(("read", int(pointer)))
                    return view_memory(pointer, word)[0]

                def write(pointer, value, log=log, word=word):
                    log.append(("write", int(pointer)))
                    view_memory(pointer, word)[0] = value

                ids = {11: id, 17: id % SIZE}.__getitem__
                models = {"DCL_SystemValue": ids, "simdBlockRead": read, "simdBlockWrite": write}
                program.run(f"k{kernel.seed}", target_words, source, *numbers, **models)
            assert (target_words == expected).all(), (kernel.text(), numbers)
            for id, log in enumerate(messages):
                lane = id % 16
                assert log == [
                    (kind, address + lane * size) for kind, address in messages[id - lane]
                ], kernel.text()
                assert lane or all(
                    address % write_alignment == 0 for kind, address in log if kind == "write"
                )
                total += len(log)
    assert total > 100 * len(kernels)


COPY = "kernel void k(global float *a, global float *b, int n) { %s }"
PLAIN = "size_t i = get_global_id(0); a[i] = b[i];"


def test_straight_code_needs_no_test(project):
    assert build(project, SHAPE + COPY % PLAIN, 'emit = ["ll"]') == [
        "made a block read",
        "made a block write",
    ]
    text = (project.out / "xe-hpc/a.cl.ll").read_text()
    assert not re.search(r"\b(load|store|br) ", text)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (COPY % PLAIN, "reqd_work_group_size"),
        (SHAPE.replace("32, 1", "16, 2") + COPY % PLAIN, "multiple of 32"),
        (SHAPE + (COPY % PLAIN).replace("global float", "volatile global float"), "volatile"),
        (
            SHAPE + COPY % "int i = get_local_id(0); if (i * i < n) a[i] = b[i];",
            "only some work-items",
        ),
    ],
)
def test_remark_reports_why_an_access_is_unchanged(project, text, reason):
    remarks = build(project, text)
    assert len(remarks) == 2
    assert all(remark.startswith("did not") and reason in remark for remark in remarks)


def test_required_subgroup_size_allows_shorter_rows(project):
    shape = SHAPE.replace("32, 1", "16, 2") + "__attribute__((intel_reqd_sub_group_size(16)))"
    assert build(project, shape + COPY % PLAIN) == ["made a block read", "made a block write"]


def test_rows_of_a_grid_through_a_helper_with_generic_pointers(project, opencl):
    helper = "void copy(float *a, const float *b, int i) { a[i] = b[i]; }"
    body = "int x = get_global_id(0); if (x < n) copy(a, b, get_global_id(1) * n + x);"
    text = helper + SHAPE.replace("32, 1", "32, 2") + COPY % body
    assert len([r for r in build(project, text, 'args = ["-cl-std=CL2.0"]') if "made" in r]) == 2
    program, b = opencl.load(project.read_output("a.cl", "xe-hpc")), np.arange(200, dtype="f4")
    a, *_ = opencl.launch(program, "k", [0 * b, b, np.int32(45)], (64, 4), (32, 2))
    assert a.tolist() == [*range(180), *[0] * 20]


def test_partial_last_workgroup(project, opencl):
    remarks = build(project, SHAPE + COPY % PLAIN, 'args = ["-cl-std=CL2.0"]\nemit = ["spv", "ll"]')
    assert all("in range" in remark for remark in remarks)
    assert "get_local_size" in (project.out / "xe-hpc/a.cl.ll").read_text()
    program, b = opencl.load(project.read_output("a.cl", "xe-hpc")), np.arange(64, dtype="f4")
    a, _ = opencl.run(program, 0 * b, b, np.int32(0), size=35, group=32)
    assert a.tolist() == [*range(35), *[0] * 29]


def test_ocloc_sends_block_messages(project, tmp_path):
    loop = "for (int i = get_global_id(0); i < n; i += get_global_size(0)) a[i] = 2 * b[i];"
    counts = {}
    for is_enabled in "true", "false":
        dumps = tmp_path / is_enabled
        project.env |= {"IGC_ShaderDumpEnable": "1", "IGC_DumpToCustomDir": str(dumps)}
        build(
            project,
            SHAPE + COPY % loop,
            f'emit = ["zebin"]\npasses.block-memory-ops.enabled = {is_enabled}',
        )
        (assembly,) = (path.read_text() for path in dumps.glob("*.asm"))
        counts[is_enabled] = [
            len(re.findall(rf"{verb}\.ugm\.d\d+x\d+t\.a64", assembly)) for verb in ("load", "store")
        ]
        assert "store.ugm.d32.a64" in assembly
    assert counts == {"true": [1, 1], "false": [0, 0]}
