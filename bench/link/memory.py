"""Puts the machine's memory in the same state before each link."""

import mmap
import os
from collections.abc import Iterator
from pathlib import Path

MADV_POPULATE_WRITE = 23


def evict(files: list[Path]) -> None:
    for path in files:
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def stretches_of_data(file: int) -> Iterator[tuple[int, int]]:
    end = 0
    while True:
        try:
            start = os.lseek(file, end, os.SEEK_DATA)
        except OSError:
            return
        end = os.lseek(file, start, os.SEEK_HOLE)
        yield start, end


def warm(files: list[Path]) -> None:
    """A virtual machine may hand idle pages, cached or free, back to its host, and getting them again
    takes longer than a link. So this reads the files, and uses and frees as much memory as they fill."""
    size = mmap.PAGESIZE
    with open(os.devnull, "wb") as null:
        for path in files:
            with path.open("rb") as file:
                for start, end in stretches_of_data(file.fileno()):
                    size += end - start
                    while start < end:
                        start += os.sendfile(null.fileno(), file.fileno(), start, end - start)
    with mmap.mmap(-1, size * 3 // 2, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS) as pages:
        pages.madvise(mmap.MADV_HUGEPAGE)
        pages.madvise(MADV_POPULATE_WRITE)
