"""Runs GenISA on the CPU through llvmlite's JIT. Each intrinsic is a small model in Python."""

import ctypes
import re
import threading

import numpy as np
from llvmlite import binding

_SCALARS = {
    "float": np.float32, "double": np.float64, "half": np.float16, "i1": np.uint8,
    "i16": np.int16, "i32": np.int32, "i64": np.int64, "ptr": np.uint64,
}  # fmt: skip
_SLOT = 32  # bytes for each operand, and for the result
_DECLARATION = re.compile(r'^declare .*?(<.*>|\w+) @"?genisa\.([^("]+)"?\((.*?)\).*', re.M)
_CALLBACK = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.c_void_p)
_running = threading.local()


def view_memory(address, type, count=1):
    raw = (ctypes.c_char * (count * np.dtype(type).itemsize)).from_address(int(address))
    return np.frombuffer(raw, type)


def _view(address, type):
    count, _, scalar = type.strip("<>").rpartition(" x ")
    return view_memory(address, _SCALARS[scalar], int(count or 1))


def _parse_types(text):
    return re.findall(r"(?:^|, )(<[^>]*>|\w+)", text)


@_CALLBACK
def _call_model(index, slots):
    name, result, parameters = _running.program.intrinsics[index]
    views = [_view(slots + _SLOT * n, type) for n, type in enumerate(parameters, 1)]
    try:
        value = _running.models[name](*(v.copy() if len(v) > 1 else v[0] for v in views))
        if result != "void":
            _view(slots, result)[:] = value
    except Exception as error:
        _running.errors.append(error)
        ctypes.memset(slots, 0, _SLOT)


binding.initialize_native_target()
binding.initialize_native_asmprinter()
binding.add_symbol("call_model", ctypes.cast(_call_model, ctypes.c_void_p).value)


class Program:
    """A compiled module. The model of a barrier receives the number of its call site."""

    def __init__(self, text):
        text = re.sub(r" addrspace\(\d+\)|spir_kernel |spir_func |^target .*", "", text, flags=re.M)
        text = re.sub(r"addrspacecast", "bitcast", text).replace("llvm.genx.GenISA.", "genisa.")
        site_numbers = iter(range(1 << 20))
        text = re.sub(
            r"(call .*threadgroupbarrier)\(\)", lambda m: f"{m[1]}(i32 {next(site_numbers)})", text
        )
        text = text.replace("threadgroupbarrier()", "threadgroupbarrier(i32)")
        self.intrinsics = []
        text = _DECLARATION.sub(self._create_shim, text) + "\ndeclare void @call_model(i32, ptr)\n"
        self._signatures = {
            name: _parse_types(re.sub(r"\([^()]*\)", "", parameters))
            for name, parameters in re.findall(r"^define .*void @(\w+)\((.*)\) ", text, re.M)
        }
        text += "".join(_create_launcher(*signature) for signature in self._signatures.items())
        machine = binding.Target.from_default_triple().create_target_machine(
            opt=0, features=binding.get_host_cpu_features().flatten()
        )
        self._engine = binding.create_mcjit_compiler(binding.parse_assembly(text), machine)
        self._engine.finalize_object()

    def _create_shim(self, declaration):
        result, name, parameters = declaration[1], declaration[2], _parse_types(declaration[3])
        self.intrinsics.append((re.sub(r"(\.[pvif]\d\w*)+$", "", name), result, parameters))
        lines = [f"%slots = alloca [{len(parameters) + 1} x [{_SLOT} x i8]], align {_SLOT}"]
        for n, type in enumerate(parameters, 1):
            lines += (
                f"%s{n} = getelementptr i8, ptr %slots, i32 {_SLOT * n}",
                f"store {type} %a{n}, ptr %s{n}",
            )
        lines.append(f"call void @call_model(i32 {len(self.intrinsics) - 1}, ptr %slots)")
        is_void = result == "void"
        lines += (
            ["ret void"] if is_void else [f"%r = load {result}, ptr %slots", f"ret {result} %r"]
        )
        head = ", ".join(f"{type} %a{n}" for n, type in enumerate(parameters, 1))
        return "\n".join([f'define {result} @"genisa.{name}"({head}) {{', *lines, "}"])

    def run(self, function, *arguments, **models):
        """Call `function`, passing arrays by address. `_` in a key of `models` stands for a dot."""
        _running.program, _running.errors = self, []
        _running.models = {name.replace("_", "."): model for name, model in models.items()}
        slots = np.zeros(_SLOT * (len(arguments) + 1), np.uint8)
        for n, type in enumerate(self._signatures[function]):
            is_array = isinstance(arguments[n], np.ndarray) and type == "ptr"
            value = arguments[n].ctypes.data if is_array else arguments[n]
            _view(slots.ctypes.data + _SLOT * n, type)[:] = value
        address = self._engine.get_function_address(f"launch.{function}")
        ctypes.CFUNCTYPE(None, ctypes.c_void_p)(address)(slots.ctypes.data)
        if _running.errors:
            raise _running.errors[0]

    def run_group(self, function, size, arguments, models):
        """Run each work-item in a thread. `arguments` and `models` receive its local id.

        `models` also receives `exchange`, which waits for all threads and returns each one's
        argument.
        """
        barrier, shared_values, errors = threading.Barrier(size, timeout=20), [None] * size, []

        def run_work_item(id):
            def exchange(value):
                shared_values[id] = value
                barrier.wait()
                snapshot = list(shared_values)
                barrier.wait()
                return snapshot

            try:
                self.run(function, *arguments(id), **models(id, exchange))
                assert set(exchange("finished")) == {"finished"}, (
                    "other work-items wait at a barrier"
                )
            except Exception as error:
                errors.append(error)
                barrier.abort()

        threads = [
            threading.Thread(target=run_work_item, args=[id], daemon=True) for id in range(size)
        ]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join(60)
        assert not errors, errors[0]


def _create_launcher(name, types):
    lines = [
        f"%s{n} = getelementptr i8, ptr %slots, i32 {_SLOT * n}\n"
        f"%a{n} = load {type}, ptr %s{n}, align 1"
        for n, type in enumerate(types)
    ]
    call = f"call void @{name}({', '.join(f'{type} %a{n}' for n, type in enumerate(types))})"
    return "\n".join([f"define void @launch.{name}(ptr %slots) {{", *lines, call, "ret void\n}\n"])
