"""Servers on loopback: S3, Dask, HTTP, and one that never responds."""

import http.server
import json
import os
import signal
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

from support.harness import wait_until

HOST = "127.0.0.1"


def find_free_ports(count=1):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [bound.getsockname()[1] for bound in sockets]


@contextmanager
def run_server(command, log, **options):
    with open(log, "ab") as file:
        process = subprocess.Popen(
            list(map(str, command)), stdout=file, stderr=file, start_new_session=True, **options
        )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextmanager
def serve_nothing():
    """Yield the port of a server that accepts connections and never responds."""
    with socket.create_server((HOST, 0), backlog=128) as listener:
        yield listener.getsockname()[1]


@contextmanager
def serve_http(directory, before_request=lambda: None):
    """Yield the URL of a static file server, and the list of its request lines."""
    requests = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def parse_request(self):
            requests.append(self.raw_requestline)
            before_request()
            return super().parse_request()

        def log_message(self, *_):
            pass

    class Server(http.server.ThreadingHTTPServer):
        request_queue_size = 128

        def handle_error(self, *_):
            pass

    with Server((HOST, 0), partial(Handler, directory=directory)) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://{HOST}:{server.server_port}", requests
        finally:
            server.shutdown()


def create_s3_environment(port, key="writer"):
    return {
        "AWS_ENDPOINT_URL": f"http://{HOST}:{port}",
        "AWS_ACCESS_KEY_ID": key,
        "AWS_SECRET_ACCESS_KEY": "dummy-secret",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "NO_PROXY": HOST,
        "no_proxy": HOST,
    }


@contextmanager
def serve_s3(directory):
    """Yield the port of a SeaweedFS with the bucket `shaders` and keys `writer` and `reader`."""
    permissions = {"writer": ["Admin", "Read", "List", "Write"], "reader": ["Read", "List"]}
    identities = [
        {
            "name": key,
            "credentials": [{"accessKey": key, "secretKey": "dummy-secret"}],
            "actions": a,
        }
        for key, a in permissions.items()
    ]
    (directory / "keys.json").write_text(json.dumps({"identities": identities}))
    parts = ("s3", "master", "volume", "filer")
    names = [f"{part}.port{kind}" for part in parts for kind in ("", ".grpc")]
    ports = dict(zip(names, find_free_ports(len(names)), strict=True))
    options = ports | {
        "dir": directory,
        "ip": HOST,
        "ip.bind": HOST,
        "master.telemetry": "false",
        "master.volumeSizeLimitMB": 64,
        "master.raftHashicorp": "true",
        "master.electionTimeout": "1s",
        "volume.max": 20,
        "volume.minFreeSpace": 0,
        "s3": "true",
        "s3.config": directory / "keys.json",
        "s3.port.iceberg": 0,
    }
    command = ["weed", f"-logdir={directory}", "server", *(f"-{k}={v}" for k, v in options.items())]
    readiness_probe = """
import s3fs, socket, sys, time
while True:
    try:
        socket.create_connection((sys.argv[1], sys.argv[2])).close()
        system = s3fs.S3FileSystem(skip_instance_cache=True)
        system.makedirs("shaders", exist_ok=True)
        system.pipe_file("shaders/ready", b"ready")
        break
    except Exception:
        time.sleep(0.2)
"""
    # Each volume after the first would stall writes until the server is 15 s old.
    one_volume = os.environ | {"WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}
    with run_server(command, directory / "log", cwd=directory, env=one_volume):
        port = ports["s3.port"]
        env = os.environ | create_s3_environment(port)
        probe = [sys.executable, "-c", readiness_probe, HOST, str(port)]
        subprocess.run(probe, env=env, timeout=120, check=True)
        yield port


class DaskCluster:
    """A scheduler and its workers, each a process."""

    def __init__(self, directory, stack):
        self.directory, self._stack = directory, stack
        self.log = directory / "log"
        self.address = f"tcp://{HOST}:{find_free_ports()[0]}"
        (bare := directory / "bare").mkdir()  # the scheduler must not need gpubuild
        (bare / "sitecustomize.py").write_text("import sys\nsys.modules['gpubuild'] = None\n")
        env = {"PYTHONPATH": str(bare)}
        self.scheduler = self._start("scheduler", "--host", self.address, env=env)
        wait_until(lambda: "Scheduler at" in self.log.read_text(), 90)

    def _start(self, kind, *arguments, env=None):
        command = [sys.executable, "-m", "dask", kind, *arguments, "--no-dashboard"]
        command += ["--dashboard-address", f"{HOST}:0"]
        env = os.environ | {"DASK_TEMPORARY_DIRECTORY": str(self.directory)} | (env or {})
        return self._stack.enter_context(run_server(command, self.log, cwd=self.directory, env=env))

    def add_workers(self, *environments):
        def count_registered():
            return self.log.read_text().count("Registered to")

        options = [self.address, "--host", HOST, "--nthreads", 1, "--no-nanny"]
        initial_count = count_registered()
        workers = [self._start("worker", *options, env=env) for env in environments]
        wait_until(lambda: count_registered() >= initial_count + len(workers), 90)
        return workers


@contextmanager
def run_dask_cluster(directory):
    directory.mkdir(exist_ok=True)
    with ExitStack() as stack:
        yield DaskCluster(directory, stack)
