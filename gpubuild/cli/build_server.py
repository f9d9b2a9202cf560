"""The automatic build server: a session that watches nothing, and builds only on request.

It keeps the plan, the file states and the compilers loaded between calls of `gpubuild build`.
"""

import contextlib
import gc
import json
import os
import signal
import sys

from gpubuild.executor.factory import create_executor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from gpubuild.daemon.address_files import AddressFiles
    from gpubuild.engine.session import BuildSession

IDLE_TIMEOUT = 15 * 60.0


def main() -> None:
    """Serve the project in `sys.argv[1]` until stopped. Standard error is the log file."""
    invocation_fields, jobs, eager_count, context, log_path = json.loads(sys.argv[1])
    gc.set_threshold(1_000_000)  # nearly every object of the first build stays alive
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.stdout = sys.stderr
    with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as cleanup:
        # The workers start while the imports below run.
        executor = cleanup.enter_context(contextlib.closing(create_executor(jobs, eager_count)))
        from gpubuild.cli.relay_server import delete_shortcuts, handle_command
        from gpubuild.daemon.compatibility import parse_invocation
        from gpubuild.daemon.discovery import BUILD_SERVER
        from gpubuild.daemon.handlers import RequestHandler
        from gpubuild.engine.noop_cache import NoopCache
        from gpubuild.engine.session import BuildSession

        invocation = parse_invocation(invocation_fields)
        session = BuildSession(invocation, executor, hints=NoopCache(invocation).load().file_states)
        cleanup.callback(session.close)
        log = cleanup.enter_context(open(log_path, errors="replace"))
        handler = RequestHandler(session, {"kind": BUILD_SERVER, "context": context}, log.read)
        handler.handle_command, address_files = handle_command, handler.address_files
        cleanup.callback(delete_shortcuts, handler.id)
        cleanup.callback(address_files.withdraw)
        address_files.publish(address_files.default_path)
        session.idle_tasks.callbacks.append(lambda: gc.set_threshold(50_000))
        session.idle_tasks.callbacks.append(lambda: exit_if_unused(session, address_files))
        session.run()
    os._exit(0)


def exit_if_unused(session: BuildSession, address_files: AddressFiles) -> None:
    directories = session.project.invocation.root, os.curdir
    is_orphaned = not all(os.path.isdir(path) and os.stat(path).st_nlink for path in directories)
    if is_orphaned or not address_files.is_current(address_files.default_path):
        sys.exit()
    if session.idle_tasks.get_idle_time() > IDLE_TIMEOUT:
        session.save_noop_cache()
        sys.exit()
