"""Sends a session's events to its hot-reload clients."""

from dataclasses import dataclass
from itertools import chain

from gpubuild.daemon.server import ClientConnection
from gpubuild.engine.manifest import create_output_event
from gpubuild.engine.session import BuildSession
from gpubuild.events import Event, SignalMessage


@dataclass
class _Subscription:
    priority_paths: frozenset[str] | None = None
    is_ready_sent: bool = False


class Subscribers:
    def __init__(self, session: BuildSession) -> None:
        self._session = session
        self._subscriptions: dict[ClientConnection, _Subscription] = {}

    def __len__(self) -> int:
        return len(self._subscriptions)

    def add(self, client: ClientConnection) -> None:
        """Send `client` the current state, and from then on each event."""
        if client in self._subscriptions:
            return
        session = self._session
        outputs = map(create_output_event, list(session.scheduler.outputs.entries.values()))
        idle = [session.get_idle_event()] if session.is_idle else []  # or the cycle's own follows
        client.send(chain(outputs, session.get_diagnostics(), idle), is_state=True)
        self._subscriptions[client] = _Subscription()

    def remove(self, client: ClientConnection) -> None:
        if (subscription := self._subscriptions.pop(client, None)) and subscription.priority_paths:
            self._update_priorities()

    def prioritize(self, client: ClientConnection, paths: list[str]) -> None:
        """Replace the list of the outputs that `client` has loaded."""
        self.add(client)
        self._subscriptions[client].priority_paths = frozenset(paths) or None
        self._update_priorities()

    def _update_priorities(self) -> None:
        lists = (subscription.priority_paths or () for subscription in self._subscriptions.values())
        self._session.prioritize(chain.from_iterable(lists))

    def disconnect_all(self) -> None:
        for client in self._subscriptions:
            client.close()
        self._subscriptions = {}

    def handle_event(self, event: Event) -> None:
        for client, subscription in self._subscriptions.items():
            if subscription.priority_paths and event["event"] in ("progress", "idle"):
                is_ready = self._session.are_outputs_current(subscription.priority_paths)
                if is_ready and not subscription.is_ready_sent:
                    client.send([SignalMessage(event="ready")])
                subscription.is_ready_sent = is_ready and event["event"] != "idle"
            if event["event"] != "progress":
                client.send([event])
