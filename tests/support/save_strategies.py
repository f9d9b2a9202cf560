"""The ways in which editors and tools save a file. `outside` is an unwatched directory."""

import os
import shutil
import time


def write_in_place(path, text, outside):
    path.write_text(text)


def write_slowly(path, text, outside):
    with path.open("w") as file:
        time.sleep(0.1)
        file.write(text[: text.rindex("\n", 0, -1) + 1])  # all but the last line
        file.flush()
        time.sleep(0.2)
        file.seek(0)
        file.write(text)


def truncate_then_write(path, text, outside):
    path.write_text("")
    time.sleep(0.1)
    path.write_text(text)


def rename_over(path, text, outside):
    path.with_suffix(".tmp").write_text(text)
    path.with_suffix(".tmp").replace(path)


def write_with_adjacent_backup(path, text, outside):
    backup = path.rename(f"{path}~")
    path.write_text(text)
    backup.unlink()


def write_with_external_backup(path, text, outside):
    path.rename(outside / "backup")
    path.write_text(text)


def move_from_outside(path, text, outside):
    (outside / "new").write_text(text)
    (outside / "new").replace(path)


def delete_then_write(path, text, outside):
    path.unlink()
    path.write_text(text)


def copy_with_old_timestamp(path, text, outside):
    (outside / "new").write_text(text)
    os.utime(outside / "new", (1e9, 1e9))
    shutil.copy2(outside / "new", path)


QUICK = [
    write_in_place, rename_over, write_with_adjacent_backup, write_with_external_backup,
    move_from_outside, delete_then_write, copy_with_old_timestamp,
]  # fmt: skip
ALL = [*QUICK, write_slowly, truncate_then_write]
