"""Operating-system services for users, processes and signals. Each import is deferred."""

import os
import sys

IS_LINUX, IS_MACOS, IS_WINDOWS = (sys.platform == name for name in ("linux", "darwin", "win32"))


def get_user_id() -> int | None:
    """Return the POSIX user ID, or None on Windows."""
    if sys.platform == "win32":
        return None
    return os.getuid()


def get_user_cache_directory(application: str) -> str:
    if IS_LINUX and not os.environ.get("XDG_CACHE_HOME"):
        return os.path.expanduser(f"~/.cache/{application}")  # platformdirs takes 10 ms to import
    from platformdirs import user_cache_dir

    return user_cache_dir(application, appauthor=False)


def is_process_running(process_id: int) -> bool:
    """Return True if `process_id` names a live process that this user may signal."""
    if sys.platform == "win32":
        from gpubuild.system import windows

        return windows.is_process_running(process_id)
    try:
        os.kill(process_id, 0)
    except OSError, OverflowError:
        return False
    return True


def format_command(arguments: list[str]) -> str:
    """Quote `arguments` for the platform's shell."""
    import shlex
    import subprocess

    return subprocess.list2cmdline(arguments) if IS_WINDOWS else shlex.join(arguments)


def interrupt_on_hangup() -> None:
    """Make SIGHUP raise KeyboardInterrupt, unless it is ignored, as under nohup."""
    import signal

    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, signal.default_int_handler)


def terminate_main_thread() -> None:
    """Run the SIGTERM handler in the main thread. On Windows, this ends no blocking call."""
    import _thread
    import signal
    import threading

    if sys.platform == "win32":
        _thread.interrupt_main(signal.SIGTERM)
    else:
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
