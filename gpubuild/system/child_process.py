"""Typed messages between a parent and a Python child, pickled over the child's stdin and stdout."""

import contextlib
import faulthandler
import os
import pickle
import queue
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping

from gpubuild.system.process import ProcessTree, get_module_command, open_parent_channels
from gpubuild.system.timeouts import Timeout

EXIT_TIMEOUT = 0.6  # seconds for a child to exit after the end of its input


class ChildExitedError(Exception):
    """The child exited without a reply. The message is the signal name or the exit status."""


class ChildProcess[Request, Reply]:
    """Runs `module.main`, which talks to this object through a `ParentChannel`.

    Replies, which are never None, are returned by `receive`. With `on_reply`, they are passed to
    it in a reader thread instead, followed by None when the child has exited. `environment`
    replaces the inherited one.
    """

    def __init__(
        self,
        module: str,
        *arguments: str,
        environment: Mapping[str, str] | None = None,
        directory: str | None = None,
        discard_stderr: bool = False,
        on_reply: Callable[[Reply | None], None] | None = None,
    ) -> None:
        self.process = ProcessTree(
            [*get_module_command(module), *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL if discard_stderr else None,
            env=environment,
            cwd=directory,
        )
        self._replies = queue.SimpleQueue[Reply | None]()
        self._on_reply = on_reply or self._replies.put
        self._stack_dump = b""
        self._reader = threading.Thread(target=self._read_replies, daemon=True)
        self._reader.start()

    def send(self, request: Request) -> None:
        """Write `request`. If the child has exited, `receive` or `on_reply` reports that."""
        assert self.process.stdin
        data = pickle.dumps(request)
        with contextlib.suppress(OSError, ValueError):
            self.process.stdin.write(data)
            self.process.stdin.flush()

    def receive(self, timeout: float = float("inf")) -> Reply:
        """Return the next reply. Raise ChildExitedError, or TimeoutError after `timeout` s."""
        timer = Timeout(timeout)
        while interval := timer.get_wait_interval():
            with contextlib.suppress(queue.Empty):
                if (reply := self._replies.get(timeout=interval)) is not None:
                    return reply
                self._replies.put(None)
                raise ChildExitedError(self.process.describe_exit())
        raise TimeoutError(f"no reply within {timeout:g} s")

    def read_stack_dump(self) -> str:
        """Return the child's stack at its crash, or now; see `ParentChannel.dump_stack_on_failure`.

        A child that is still running is terminated.
        """
        if sys.platform != "win32":
            self.process.send_signal(signal.SIGALRM)
            self._reader.join(1)
        return self._stack_dump.decode(errors="replace")

    def close_input(self) -> None:
        """End the child's iteration over requests, so that it exits."""
        assert self.process.stdin
        with contextlib.suppress(OSError):
            self.process.stdin.close()

    def close(self, timeout: float = 0) -> None:
        """Allow the child `timeout` seconds to exit, then kill it and its descendants."""
        if timeout > 0:
            self.close_input()
            self._reader.join(timeout)
        self.process.close()
        self.close_input()

    def _read_replies(self) -> None:
        assert self.process.stdout
        with self.process.stdout as replies, contextlib.suppress(EOFError, pickle.UnpicklingError):
            while replies.peek(1).startswith(pickle.PROTO):  # type: ignore[attr-defined]
                self._on_reply(pickle.load(replies))
            self._stack_dump = replies.read()
        self.process.wait()
        self._on_reply(None)


class ParentChannel[Request, Reply]:
    """The child's end of a `ChildProcess`. Create it first: it redirects stdout to stderr."""

    def __init__(self) -> None:
        self._requests, self._replies = open_parent_channels()
        self._send_lock = threading.Lock()
        if sys.platform not in ("linux", "win32"):  # there, `ProcessTree` guarantees this
            threading.Thread(target=self._exit_with_parent, daemon=True).start()

    def __iter__(self) -> Iterator[Request]:
        """Yield each request, until the parent closes the channel."""
        with contextlib.suppress(EOFError, pickle.UnpicklingError):
            while True:
                yield pickle.load(self._requests)

    def send(self, reply: Reply) -> None:
        """Write `reply`, unless the parent has exited. Any thread may call this."""
        data = pickle.dumps(reply)
        with self._send_lock, contextlib.suppress(OSError):
            self._replies.write(data)
            self._replies.flush()

    def dump_stack_on_failure(self, is_enabled: bool) -> None:
        """While enabled, a crash or `read_stack_dump` writes the stack in place of a reply."""
        if not is_enabled:
            faulthandler.disable()
            return
        faulthandler.enable(self._replies, all_threads=False)
        if sys.platform != "win32":
            faulthandler.register(signal.SIGALRM, self._replies, all_threads=False, chain=True)

    def _exit_with_parent(self) -> None:
        assert sys.platform != "win32"
        hangup = select.poll()
        hangup.register(self._requests, select.POLLHUP)
        hangup.poll()
        time.sleep(EXIT_TIMEOUT)
        os.killpg(0, signal.SIGKILL)
