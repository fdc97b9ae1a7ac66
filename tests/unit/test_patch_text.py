"""The pure parts of `apply_patch`: syntax, matching and diffs."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from threadfork.tools.patch.diffs import unified_hunks
from threadfork.tools.patch.hunks import apply_hunks
from threadfork.tools.patch.syntax import Add, Delete, Hunk, Update, parse
from threadfork.tools.tool import ToolError

PATCH = """\
*** Begin Patch
*** Add File: a b.txt
+one

+```
*** Update File: old.py
*** Move to: new.py
@@ class A:
@@ def f():
 *** End Patch
-x
+y
*** End of File
*** Delete File: gone
*** End Patch"""


def edit(data, body):
    (update,) = parse(f"*** Begin Patch\n*** Update File: f.txt\n{body}\n*** End Patch")
    return apply_hunks(update.path, data, update.hunks)


@pytest.mark.parametrize(
    "text",
    [
        PATCH,
        PATCH.replace("\n", "\r\n"),
        f"apply_patch <<'EOF'\n{PATCH}\nEOF\n",
        f"```diff\n{PATCH}\n```",
        "  " + PATCH.replace("\n", "\n  "),
        PATCH.replace("*** Delete", "*** End Patch\n*** Begin Patch\n*** Delete"),
    ],
)
def test_a_wrapped_patch_reads_like_a_clean_one(text):
    hunk = Hunk(("class A:", "def f():"), (" *** End Patch", "-x", "+y"), at_end=True)
    expected = Add("a b.txt", "one\n\n```\n"), Update("old.py", (hunk,), "new.py"), Delete("gone")
    assert parse(text) == expected


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("--- a/x", "must start with"),
        (PATCH.removesuffix("*** End Patch"), "must end with"),
        ("*** Begin Patch\n*** End Patch", "names no file"),
        (PATCH.replace("+one", "one"), "Line 3 of the patch, `one`"),
        (PATCH.replace("-x", "x"), "Line 11"),
        (PATCH.replace("gone", "a\0b"), "path of a file"),
        (PATCH.replace("Delete", "Update"), "no hunk"),
        (f"{PATCH}\n*** Delete File: late", "must come after"),
    ],
)
def test_a_malformed_patch_is_explained(text, said):
    with pytest.raises(ToolError, match=said):
        parse(text)


@pytest.mark.parametrize(
    ("before", "body", "after"),
    [
        (b"a\r\nb\nc\r\n", "-a\n-b\n+A\n+B\n c\n+d", b"A\r\nB\nc\r\nd\r\n"),
        (b"\xef\xbb\xbfa\nb", "-a\n+A\n b\n+c", b"\xef\xbb\xbfA\nb\nc"),
        (b"a\r\nb", " a\n-b", b"a"),
        (b"caf\xe9\nb\n", " caf\ufffd\n-b\n+B", b"caf\xe9\nB\n"),
        (b"a\x0cb\xe2\x80\xa8c\rd\ne\n", "-e\n+E", b"a\x0cb\xe2\x80\xa8c\rd\nE\n"),
        (b"", "+a", b"a\n"),
    ],
)
def test_bytes_that_a_hunk_does_not_name_are_kept(before, body, after):
    assert edit(before, body) == after


@pytest.mark.parametrize(
    ("before", "body", "after"),
    [
        (b"x \nx\n", "-x\n+y", b"x \ny\n"),
        (b"\tif  a:\n\t\tb\n", " if a:\n-  b\n+\t\tc", b"\tif  a:\n\t\tc\n"),
        (b"f():\n x\ng():\n x\n", "@@ g(\n- x\n+ y", b"f():\n x\ng():\n y\n"),
        (b"f\nx\n", "@@ f\n f\n-x", b"f\n"),
        (b"A\nx\ny\n", "@@ A\n-x\n@@ A\n-y", b"A\n"),
        (b"x\nx\n", "-x\n+y\n*** End of File", b"x\ny\n"),
        (b"a\nb\nc\n", "-a\n b\n@@\n b\n-c", b"b\n"),
        (b"a\nb\n", "@@\n+z\n@@ a\n+n", b"a\nn\nb\nz\n"),
        (b"a\nb\n", "@@ -7,1 +7,1 @@\n-a\n+A\n\n", b"A\nb\n"),
    ],
)
def test_a_hunk_lands_where_it_was_meant_to(before, body, after):
    assert edit(before, body) == after


@pytest.mark.parametrize(
    ("header", "changed"),
    [
        ("@@ -5,1 +5,1 @@ def b():", 5),
        ("@@ -5 +5 @@", 5),
        ("@@ -90 +90 @@", 7),
        ("@@ -7 +7 @@ def b():", 7),
        ("@@ -2 +2 @@ def b(", 5),
        ("@@ -5 +5 @@ def a():", 2),
        ("@@ -5 +5 @@ def gone():", 5),
        ("@@ -5 +5 @@\n@@ def a():", 2),
    ],
)
def test_a_unified_header_chooses_among_matches(header, changed):
    lines = ["def a():", "  return 1", "", "def b():", "  return 1", "", "  return 1"]
    before = "\n".join(lines).encode()
    lines[changed - 1] = "  return 2"
    assert edit(before, f"{header}\n-  return 1\n+  return 2") == "\n".join(lines).encode()


@pytest.mark.parametrize(
    ("line", "after"), [(0, b"n\na\nb\n"), (1, b"a\nn\nb\n"), (9, b"a\nb\nn\n")]
)
def test_an_insertion_with_no_context_goes_after_its_numbered_line(line, after):
    assert edit(b"a\nb\n", f"@@ -{line},0 +{line + 1} @@\n+n") == after


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("-a\n@@\n b\n-z\n c", "f.txt, hunk 2: could not find the line `z` after `b`"),
        ("@@ nope\n-a", "hunk 1: the file has no line `nope`"),
        ("-b\n@@ a\n-c", "hunk 2: the file has no line `a` below"),
        ("-c\n@@\n-a", "hunk 2: its lines are at line 1, which is above"),
        ("-a\n*** End of File", "not at the end"),
    ],
)
def test_a_miss_names_the_file_the_hunk_and_the_line(body, said):
    with pytest.raises(ToolError, match=said):
        edit(b"a\nb\nc\n", body)


texts = st.lists(st.sampled_from([*"abcdefgh", "", " a", "a ", "@@", "-", "\x0c"]), max_size=30)


@settings(max_examples=100)
@given(texts, texts, st.sampled_from(["\n", "\r\n"]))
def test_the_diff_of_two_texts_patches_one_into_the_other(old, new, ending):
    # Numbered lines between the drawn ones make each hunk's place unambiguous.
    before, after = (
        "".join(f"{n}{ending}{line}{ending}" for n, line in enumerate(["top", *lines])).encode()
        for lines in (old, new)
    )
    body = unified_hunks(before, after).decode()
    assert bool(body) == (old != new)
    if body:
        assert edit(before, re.sub("(?m)^@@.*", "@@", body).removesuffix("\n")) == after
