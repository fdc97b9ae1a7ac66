"""What `grep -r` finds in a home."""

import re


def files_with(home, word):
    return sorted(
        str(path.relative_to(home))
        for path in home.rglob("*")
        if path.is_file() and word.encode() in path.read_bytes()
    )


def words_in(home, pattern):
    files = (path for path in home.rglob("*") if path.is_file())
    found = (re.findall(pattern.encode(), path.read_bytes()) for path in files)
    return {word.decode() for words in found for word in words}
