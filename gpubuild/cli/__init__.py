"""The command line. Each command imports its dependencies only when it runs."""

import os
import sys


def main() -> None:
    _restart_in_utf8_mode()
    exit_status = None
    if sys.argv[1:2] == ["build"]:
        from gpubuild.daemon.relay import relay_command

        exit_status = relay_command(sys.argv[1:])
    if exit_status is None:
        from gpubuild.cli.runner import run_command

        exit_status = run_command(sys.argv[1:])
    os._exit(exit_status)  # freeing every object would only take time


def _restart_in_utf8_mode() -> None:
    """File names in sources, configurations and manifests are UTF-8, whatever the locale."""
    if sys.getfilesystemencoding() != "utf-8" and "utf8" not in sys._xoptions:
        os.environ["PYTHONUTF8"] = "1"  # for the workers and servers
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
