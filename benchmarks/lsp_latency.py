"""Times an edit's first diagnostics in `gpubuild lsp`, against the front end alone.

    python benchmarks/lsp_latency.py SHADER [--permutations 128]

Each edit appends a different error to the GLSL shader.
"""

import argparse
import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import IO

from gpubuild.api import Request
from gpubuild_plugins.frontends.glsl import Glsl

EDIT_COUNT = 40
VARIANT_CODE = "\n#ifdef VARIANT\nconst int variant = VARIANT;\n#endif\n"  # makes each one distinct


def send_message(stream: IO[bytes], method: str, params: object, **fields: object) -> None:
    body = json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **fields}).encode()
    stream.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
    stream.flush()


def wait_for_text(stream: IO[bytes], text: str) -> None:
    length = 0
    for line in stream:
        if line.startswith(b"Content-Length"):
            length = int(line.split()[1])
        elif not line.strip() and text.encode() in stream.read(length):
            return
    sys.exit("the server exited")


def create_edits(shader: Path) -> dict[str, str]:
    """Return the text of each edit, by the name that its diagnostic contains."""
    text = shader.read_text()
    return {f"missing{n}_": f"{text}\nfloat edited = missing{n}_;\n" for n in range(EDIT_COUNT)}


def time_server(shader: Path) -> float:
    durations, document = [], {"uri": shader.as_uri(), "version": 0}
    command = [sys.executable, "-m", "gpubuild", "lsp"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        assert server.stdin and server.stdout
        send_message(server.stdin, "initialize", {"capabilities": {}}, id=1)
        opened = document | {"languageId": "glsl", "text": shader.read_text()}
        send_message(server.stdin, "textDocument/didOpen", {"textDocument": opened})
        wait_for_text(server.stdout, "publishDiagnostics")
        time.sleep(3)
        for name, text in create_edits(shader).items():
            start = time.perf_counter()
            params = {"textDocument": document, "contentChanges": [{"text": text}]}
            send_message(server.stdin, "textDocument/didChange", params)
            wait_for_text(server.stdout, name)
            durations.append(time.perf_counter() - start)
            time.sleep(0.1)  # a typist's interval, within which not every permutation finishes
        server.kill()
    return median(durations)


def time_front_end(shader: Path) -> float:
    durations, front_end = [], Glsl()
    request = Request(shader.name, "glsl", None, "main", "vulkan1.2", (), (), (), False)
    for text in create_edits(shader).values():

        def read_file(path: str, text: str = text) -> bytes | None:
            if path == shader.name:
                return text.encode()
            return Path(path).read_bytes() if os.path.isfile(path) else None

        start = time.perf_counter()
        front_end.compile(request, read_file)
        durations.append(time.perf_counter() - start)
    return median(durations)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shader", type=Path)
    parser.add_argument("--permutations", type=int, default=128)
    arguments = parser.parse_args()
    print("| Permutations | Language server | Front end alone |\n|---|---|---|")
    for count in 1, arguments.permutations:
        with tempfile.TemporaryDirectory() as scratch:
            root = Path(shutil.copytree(arguments.shader.parent, Path(scratch, "tree")))
            shader = root / arguments.shader.name
            shader.write_text(shader.read_text() + VARIANT_CODE)
            group = (
                f"files = {json.dumps([shader.name])}\npermutations.VARIANT = {list(range(count))}"
            )
            (root / "gpubuild.toml").write_text(f"[[shaders]]\n{group}")
            os.environ["GPUBUILD_CACHE_DIR"] = str(Path(scratch, "cache"))
            with contextlib.chdir(root):
                durations = time_server(shader), time_front_end(shader)
        print(f"| {count} | {' | '.join(f'{seconds * 1000:.1f} ms' for seconds in durations)} |")


if __name__ == "__main__":
    main()
