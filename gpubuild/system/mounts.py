"""Detection of network file systems, where leases and shared memory maps do not work."""

import contextlib
import os
import sys
from functools import cache

_NETWORK_TYPES = (
    b"nfs", b"cifs", b"smb", b"afs", b"afpfs", b"9p", b"virtiofs", b"vboxsf", b"ceph", b"lustre",
    b"gpfs", b"beegfs", b"gfs2", b"ocfs2", b"webdav", b"fuse.", b"macfuse",
)  # fmt: skip


def is_network_path(path: str) -> bool:
    """Return True if other hosts may be using the file system of `path`, which must exist."""
    if sys.platform == "win32":
        from gpubuild.system import windows

        return windows.is_network_path(path)
    return os.stat(path).st_dev in get_network_devices()


@cache
def get_network_devices() -> set[int]:
    """Return the `st_dev` of each mounted network file system on Linux or macOS."""
    devices = set()
    with contextlib.suppress(OSError):
        if sys.platform == "linux":
            with open("/proc/self/mountinfo", "rb") as mounts:
                for line in mounts:
                    if line.partition(b" - ")[2].startswith(_NETWORK_TYPES):
                        devices.add(os.makedev(*map(int, line.split()[2].split(b":"))))
        else:
            import subprocess

            for line in subprocess.run(["/sbin/mount"], capture_output=True).stdout.splitlines():
                mount_point, _, options = line.partition(b" on ")[2].rpartition(b" (")
                if options.startswith(_NETWORK_TYPES):
                    devices.add(os.stat(mount_point).st_dev)
    return devices
