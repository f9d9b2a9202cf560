"""The local store, the include-set index and the depfile syntax."""

import sqlite3
import subprocess
import sys
from contextlib import closing

from hypothesis import given
from hypothesis import strategies as st

from gpubuild.cache import local_store
from gpubuild.cache.include_index import IncludeIndex
from gpubuild.cache.local_store import LocalStore
from gpubuild.integration.make_syntax import format_depfile, is_generated_depfile

DIGESTS = st.sampled_from(["1", "2", None])
FILE_SYSTEMS = st.fixed_dictionaries({"a.h": DIGESTS, "b.h": DIGESTS})
NAMES = st.text("ab/.# $:é").map("{}.h".format)


@given(st.lists(FILE_SYSTEMS, max_size=20))
def test_the_index_returns_exactly_the_value_for_the_current_includes(history):
    index = IncludeIndex(LocalStore(f"{__file__}/unusable", 1 << 20), str)
    compiled = []
    for files in history:
        inputs = files if files["a.h"] else {"a.h": None}  # a.h includes b.h
        hit = index.find(b"key", files.get)
        assert hit == ((inputs, repr(sorted(inputs.items()))) if inputs in compiled else None)
        if not hit:
            index.add(b"key", inputs, repr(sorted(inputs.items())), files.get)
            compiled.append(inputs)


def test_the_index_drops_a_value_whose_inputs_changed_during_compilation(tmp_path):
    with closing(LocalStore(str(tmp_path), 1 << 20)) as store:
        index = IncludeIndex(store, str)
        index.add(b"key", {"a.h": "old"}, "value", {"a.h": "new"}.get)
        assert index.find(b"key", {"a.h": "old"}.get) is None


def test_a_network_cache_uses_no_write_ahead_log(tmp_path, monkeypatch):
    monkeypatch.setattr(local_store, "is_network_path", lambda _: True)
    with closing(LocalStore(str(tmp_path), 1 << 20)) as store:
        store.put(b"key", "value")
        store.flush()
        assert not [*tmp_path.glob("*-wal"), *tmp_path.glob("*-shm")]
    with closing(LocalStore(str(tmp_path), 1 << 20)) as store:
        assert store.get(b"key", str) == "value"
        assert store.get(b"key", int) is None


def test_a_full_database_is_reported_and_a_busy_one_is_not(tmp_path):
    errors = []
    with closing(LocalStore(str(tmp_path), 1 << 30, errors.append)) as store:
        store.get(b"key", bytes)
        store._database.executescript("PRAGMA busy_timeout = 0; PRAGMA max_page_count = 8;")
        with closing(sqlite3.connect(tmp_path / "cache-1.sqlite")) as other:
            other.execute("BEGIN IMMEDIATE")
            store.put(b"key", b"value")
            store.flush()
        assert errors == []
        store.put(b"key", bytes(1 << 20))
    assert errors == [f"cannot write to {tmp_path}: database or disk is full"]


def test_a_key_lock_excludes_other_processes_from_that_key_only(tmp_path):
    probe = """
import sys
from gpubuild.system.locks import ByteRangeLocks
print(*(ByteRangeLocks(sys.argv[1])._set_lock(offset, True) for offset in (1, 2)))
"""
    command = [sys.executable, "-c", probe, tmp_path / "keys.lock"]
    with closing(LocalStore(str(tmp_path), 1 << 20)) as store:
        with store.lock_key(b"\0\0\0\4", 1):
            assert subprocess.check_output(command).split() == [b"False", b"True"]
        assert subprocess.check_output(command).split() == [b"True", b"True"]


@given(NAMES, st.lists(NAMES, min_size=1))
def test_a_depfile_is_recognized_until_it_is_edited(target, names):
    content = format_depfile(target, tuple(names))
    assert is_generated_depfile(content)
    assert not is_generated_depfile(content + b"clean:\n")
