"""The result of each job's last run for one output directory. Losing it costs only time.

The file is a sequence of checksummed frames. A build appends one frame with the records that it
changed, and a later record replaces an earlier one.
"""

import contextlib
import os
import struct
import zlib
from collections.abc import Collection, Iterable, Iterator
from typing import cast

import msgspec
from msgspec import Struct
from msgspec.structs import astuple

from gpubuild.api import Request
from gpubuild.config.environment import get_state_directory
from gpubuild.diagnostics import Diagnostic
from gpubuild.pipeline.task import BackendOptions, Inputs, Job, Tool
from gpubuild.system.files import compute_digest, write_atomically

_FRAME_HEADER = struct.Struct("<QI")  # the payload's length and CRC-32
_MAX_FRAME_COUNT = 200


class JobRecord(Struct, frozen=True):
    """The result of a job. `digests` is empty if it failed, and has None for a failed output."""

    job: Job
    inputs: Inputs
    stage: str
    digests: tuple[str | None, ...]
    diagnostics: tuple[Diagnostic, ...]
    repeatable: bool
    reason: str
    summaries: dict[str, bytes] = {}  # for the pipeline checks

    @property
    def has_failed(self) -> bool:
        return not self.digests or None in self.digests


# In a frame, jobs that differ only in their files share the remaining fields.
_Outcome = tuple[
    Inputs, str, tuple[str | None, ...], tuple[Diagnostic, ...], bool, str, dict[str, bytes]
]
_Row = tuple[Request, dict[str, str], tuple[str, ...], _Outcome]
_Group = tuple[Tool, str, BackendOptions, float, list[_Row]]


class BuildLog:
    def __init__(self, root: str, out: str) -> None:
        name = compute_digest(os.fsencode(f"{root}\0{out}"))[:32]
        self._path = os.path.join(get_state_directory(), name + ".log")
        self._record_count = self._frame_count = 0  # in the file, including replaced records
        self._is_appendable = False

    def load(self) -> dict[str, JobRecord]:
        """Return the records by job ID. A damaged frame and all later frames are ignored."""
        records = {}
        with contextlib.suppress(OSError, ValueError, struct.error), open(self._path, "rb") as file:
            data = memoryview(file.read())
            while data:
                length, checksum = _FRAME_HEADER.unpack_from(data)
                payload, data = (
                    data[_FRAME_HEADER.size :][:length],
                    data[_FRAME_HEADER.size + length :],
                )
                if zlib.crc32(payload) != checksum:
                    raise ValueError("the frame is damaged")
                for record in _decode_records(payload):
                    records[record.job.id] = record
                    self._record_count += 1
                self._frame_count += 1
            self._is_appendable = True
        return records

    def save(self, records: Collection[JobRecord], changed: Collection[JobRecord]) -> None:
        """Append `changed`, or rewrite the file from all `records` if most of it is obsolete."""
        self._record_count += len(changed)
        self._frame_count += bool(changed)
        is_compact = self._record_count <= 2 * len(records) and (
            self._frame_count <= max(_MAX_FRAME_COUNT, len(records))
        )
        is_appendable, self._is_appendable = self._is_appendable, False  # until a write succeeds
        with contextlib.suppress(OSError):
            if not (is_appendable and is_compact and os.path.exists(self._path)):
                write_atomically(self._path, _encode_frame(records))
                self._record_count, self._frame_count = len(records), 1
            elif changed:
                with open(self._path, "ab") as file:
                    file.write(_encode_frame(changed))
            self._is_appendable = True

    def delete(self) -> None:
        with contextlib.suppress(OSError):
            os.unlink(self._path)


def _encode_frame(records: Iterable[JobRecord]) -> bytes:
    groups: dict[object, _Group] = {}
    for record in records:
        job, outcome = record.job, cast(_Outcome, astuple(record)[1:])
        key = job.front_end, job.target, id(job.backend_options), job.timeout
        if key not in groups:
            groups[key] = job.front_end, job.target, job.backend_options, job.timeout, []
        groups[key][-1].append((job.request, job.permutation, job.paths, outcome))
    payload = msgspec.msgpack.encode(list(groups.values()))
    return _FRAME_HEADER.pack(len(payload), zlib.crc32(payload)) + payload


def _decode_records(payload: memoryview) -> Iterator[JobRecord]:
    for tool, target, options, timeout, rows in msgspec.msgpack.decode(payload, type=list[_Group]):
        for request, permutation, paths, outcome in rows:
            job = Job(tool, request, permutation, target, options, paths, timeout)
            yield JobRecord(job, *outcome)
