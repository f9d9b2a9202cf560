"""Runs one provider for one target in a child process, so that a driver's crash is contained."""

import gc
import os
from typing import NamedTuple

from gpubuild.api import Artifact, Facts, Statistics
from gpubuild.diagnostics import Phase, ShaderError
from gpubuild.registry.components import PluginError, PluginSet, Registry, attribute_errors
from gpubuild.system.child_process import ChildExitedError, ChildProcess, ParentChannel

_START_TIMEOUT = 60.0
_BACKGROUND_NICENESS = 10


class DriverSpec(NamedTuple):
    """Selects a driver: the `provider` with the digest `code`, and its target or device."""

    provider: str
    code: str
    facts: Facts
    device: str | None


class Failure(NamedTuple):
    """Why there are no statistics. If `is_repeatable`, equal inputs fail in the same way."""

    reason: str
    is_repeatable: bool = True


class _Setup(NamedTuple):
    plugin_set: PluginSet
    spec: DriverSpec
    is_background: bool


type _Request = _Setup | tuple[Artifact, bool]
type _Reply = str | Statistics | Failure


class DriverProcess:
    """The parent's side of the process. It stops running after a crash or a timeout."""

    def __init__(self, plugin_set: PluginSet, spec: DriverSpec, is_background: bool) -> None:
        self._child = ChildProcess[_Request, _Reply](__name__, directory=plugin_set.root)
        self._child.send(_Setup(plugin_set, spec, is_background))
        self._identity: str | Failure | None = None
        self.is_running = True

    def get_identity(self) -> str | Failure:
        """Wait until the driver is loaded. Return its identity, or why it is unavailable."""
        if self._identity is None:
            reply = self._receive(_START_TIMEOUT)
            assert not isinstance(reply, Statistics)
            self._identity = reply
        return self._identity

    def measure(
        self, artifact: Artifact, disassemble: bool, timeout: float
    ) -> Statistics | Failure:
        if isinstance(identity := self.get_identity(), Failure):
            self.close()
            return identity
        self._child.send((artifact, disassemble))
        reply = self._receive(timeout)
        assert not isinstance(reply, str)
        return reply

    def close(self) -> None:
        self.is_running = False
        self._child.close()

    def _receive(self, timeout: float) -> _Reply:
        try:
            return self._child.receive(timeout)
        except ChildExitedError as error:
            reason = f"the driver crashed: {error}"
        except TimeoutError:
            reason = f"the driver exceeded the timeout of {timeout:g} s"
        self.close()
        return Failure(reason, is_repeatable=False)


def main() -> None:
    channel = ParentChannel[_Request, _Reply]()
    gc.set_threshold(50_000)  # each shader creates thousands of short-lived IR objects
    requests = iter(channel)
    if not isinstance(setup := next(requests, None), _Setup):
        return
    if setup.is_background and hasattr(os, "nice"):
        os.nice(_BACKGROUND_NICENESS)
    spec, phase = setup.spec, Phase("plugin", setup.spec.provider)
    provider = Registry(setup.plugin_set).statistics_providers[spec.provider]
    try:
        with attribute_errors(phase):
            channel.send(str(provider.open_driver(spec.facts, spec.device)))
    except (ShaderError, PluginError) as error:
        channel.send(Failure(str(error), is_repeatable=False))
    for request in requests:
        assert not isinstance(request, _Setup)
        try:
            with attribute_errors(phase):
                statistics = provider.measure(request[0], spec.device, request[1])
                if not isinstance(statistics, Statistics):
                    raise TypeError(f"`measure` returned {statistics!r} instead of Statistics")
                channel.send(statistics)
        except (ShaderError, PluginError) as error:
            channel.send(Failure(str(error), isinstance(error, ShaderError)))
    os._exit(0)  # a driver may crash in its exit handlers
