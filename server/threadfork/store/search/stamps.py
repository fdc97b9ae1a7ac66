"""Every rollout's size and time, from the files, so that no answer rests on `index.sqlite`."""

import os
import time
from collections import defaultdict
from contextlib import ExitStack, suppress

from threadfork.store.catalog import Catalog

FileStamp = tuple[str, int, int]  # path, size and time; a named tuple would take twice as long


def take_stamps(catalog: Catalog) -> dict[str, FileStamp]:
    paths, stamps = catalog.paths(), dict[str, FileStamp]()
    folders: defaultdict[str, list[str]] = defaultdict(list)
    for thread_id, path in paths.items():
        folders[path.rpartition("/")[0]].append(thread_id)
    # This is most of a search's time, and through its folder a file is reached in half of it.
    for folder, thread_ids in folders.items():
        with suppress(OSError), ExitStack() as stack:
            fd, name_at = os.open(catalog.home / folder, os.O_RDONLY), len(folder) + 1
            stack.callback(os.close, fd)
            for thread_id in thread_ids:
                path = paths[thread_id]
                try:
                    stat = os.stat(path[name_at:], dir_fd=fd)
                except OSError:
                    continue
                stamps[thread_id] = (path, stat.st_size, stat.st_mtime_ns)
    if len(stamps) < len(paths):  # maybe archived just now; reading them will tell
        stamps = {each: (path, 0, time.time_ns()) for each, path in paths.items()} | stamps
    return stamps
