"""The Win32 calls that the standard library does not expose."""

import _winapi
import contextlib
import ctypes
import os
import sys
from ctypes import c_int, c_int64, c_size_t, c_uint32, c_void_p

assert sys.platform == "win32"

_FILE_READ_ATTRIBUTES, _FILE_SHARE_ALL, _FILE_FLAG_BACKUP_SEMANTICS = 0x80, 7, 0x0200_0000
_FILE_BASIC_INFO = 0
_UNIX_EPOCH = 116_444_736_000_000_000  # as a FILETIME, which counts 100 ns
_JOB_OBJECT_EXTENDED_LIMIT_INFORMATION = 9
_JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE = 0x2000
_PROCESS_TERMINATE, _PROCESS_SET_QUOTA = 0x1, 0x100
_DRIVE_REMOTE = 4
_SEMAPHORE_MODIFY_STATE = 0x2

_kernel32 = ctypes.WinDLL("kernel32")
_kernel32.GetFileInformationByHandleEx.argtypes = c_void_p, c_int, c_void_p, c_uint32
_kernel32.CreateJobObjectW.restype = c_void_p
_kernel32.SetInformationJobObject.argtypes = c_void_p, c_int, c_void_p, c_uint32
_kernel32.AssignProcessToJobObject.argtypes = c_void_p, c_void_p
_kernel32.TerminateJobObject.argtypes = c_void_p, c_uint32
_kernel32.OpenSemaphoreW.restype = c_void_p
_kernel32.ReleaseSemaphore.argtypes = c_void_p, c_int, c_void_p


class _FileBasicInfo(ctypes.Structure):
    _fields_ = (("other_times", c_int64 * 3), ("change_time", c_int64), ("attributes", c_uint32))


class _JobLimits(ctypes.Structure):
    """JOBOBJECT_EXTENDED_LIMIT_INFORMATION."""

    _fields_ = (
        ("time_limits", c_int64 * 2),
        ("flags", c_uint32),
        ("working_set_limits", c_size_t * 2),
        ("process_limit", c_uint32),
        ("affinity", c_size_t),
        ("priority_classes", c_uint32 * 2),
        ("io_counters", c_int64 * 6),
        ("memory_limits", c_size_t * 4),
    )


def get_change_time(path: str) -> int:
    """Return the time of the last change to `path` in nanoseconds, or 0 if none is recorded.

    It is the equivalent of POSIX's `st_ctime`. On Windows, that field holds the creation time.
    """
    handle = _winapi.CreateFile(
        path,
        _FILE_READ_ATTRIBUTES,
        _FILE_SHARE_ALL,
        _winapi.NULL,
        _winapi.OPEN_EXISTING,
        _FILE_FLAG_BACKUP_SEMANTICS,  # required to open a directory
        _winapi.NULL,
    )
    info = _FileBasicInfo()
    _kernel32.GetFileInformationByHandleEx(
        handle, _FILE_BASIC_INFO, ctypes.byref(info), ctypes.sizeof(info)
    )
    _winapi.CloseHandle(handle)
    return max(0, int(info.change_time) - _UNIX_EPOCH) * 100


def is_network_path(path: str) -> bool:
    drive = os.path.splitdrive(os.path.realpath(path))[0]
    return bool(_kernel32.GetDriveTypeW(drive + os.sep) == _DRIVE_REMOTE)


def is_process_running(process_id: int) -> bool:
    try:
        handle = _winapi.OpenProcess(_winapi.SYNCHRONIZE, False, process_id)
    except OSError, OverflowError:
        return False
    try:
        return _winapi.WaitForSingleObject(handle, 0) == _winapi.WAIT_TIMEOUT
    finally:
        _winapi.CloseHandle(handle)


class ProcessGroup:
    """A job object. The kernel kills its processes when the process that created it exits."""

    def __init__(self) -> None:
        self.inherited_descriptors: tuple[int, ...] = ()
        self._job = _kernel32.CreateJobObjectW(None, None)
        self.set_kill_on_close(True)

    def set_kill_on_close(self, is_enabled: bool) -> None:
        limits = _JobLimits(flags=_JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE if is_enabled else 0)
        _kernel32.SetInformationJobObject(
            self._job,
            _JOB_OBJECT_EXTENDED_LIMIT_INFORMATION,
            ctypes.byref(limits),
            ctypes.sizeof(limits),
        )

    def attach(self, process_id: int) -> None:
        with contextlib.suppress(OSError):  # it has already exited
            access = _PROCESS_TERMINATE | _PROCESS_SET_QUOTA
            handle = _winapi.OpenProcess(access, False, process_id)
            _kernel32.AssignProcessToJobObject(self._job, handle)
            _winapi.CloseHandle(handle)

    def kill(self) -> None:
        _kernel32.TerminateJobObject(self._job, 1)

    def close(self) -> None:
        _winapi.CloseHandle(self._job)


class SemaphoreJobserver:
    """A jobserver client. On Windows, `address` names a semaphore that counts the free tokens."""

    def __init__(self, address: str) -> None:
        access = _winapi.SYNCHRONIZE | _SEMAPHORE_MODIFY_STATE
        self._semaphore = _kernel32.OpenSemaphoreW(access, False, address)
        if not self._semaphore:
            raise ValueError(address)
        self._token_count = 0

    def acquire(self, total: int) -> int:
        while self._token_count < total and not _winapi.WaitForSingleObject(self._semaphore, 0):
            self._token_count += 1
        return self._token_count

    def close(self) -> None:
        if self._token_count:
            _kernel32.ReleaseSemaphore(self._semaphore, self._token_count, None)
        _winapi.CloseHandle(self._semaphore)
