"""The pure parts of editing files: syntax, matching and diffs."""

import re
import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from threadfork.tools.patch.diffs import unified_hunks
from threadfork.tools.patch.hunks import apply_hunks
from threadfork.tools.patch.replacing import replace_text, rewrite
from threadfork.tools.patch.syntax import Add, Delete, Hunk, Replace, Update, Write, parse
from threadfork.tools.shell.patch_command import patch_in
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
        (b"caf\xe9 = 1\n", "-caf\ufffd = 1\n+caf\ufffd = 2", b"caf\xe9 = 2\n"),
        (
            b"\xe0 \xe9t\xe9\n",
            "-\ufffd \ufffdt\ufffd\n+\ufffdt\ufffd\n+\ufffd",
            b"\xe9t\xe9\n\xe0\n",
        ),
        (b"\xe9 1\n\xe8 2\n", "-\ufffd 2\n+\ufffd 3", b"\xe9 1\n\xe8 3\n"),
        (b"\x97 \xa9 1\n", "-\ufffd \ufffd 1\n+\ufffd \ufffd 2", b"\x97 \xa9 2\n"),
        (b"caf\xe9\n", "+x = caf\ufffd", b"caf\xe9\nx = caf\xe9\n"),
        (b"a\xe9\xa9b 1\n", "-a\ufffdb 1\n+a\ufffdb 2", b"a\xe9\xa9b 2\n"),
        (b"\xc3\xa9 \xff\n", "+\xe8", b"\xc3\xa9 \xff\n\xc3\xa8\n"),
        (b"a\n", "+\ufffd", b"a\n\xef\xbf\xbd\n"),
        (
            "\u201ca\u201d\xa0b 1\n".encode(),
            '-"a" b 1\n+x\n+"a" b 2',
            "x\n\u201ca\u201d\xa0b 2\n".encode(),
        ),
        ("\u201ca\u201d\n".encode(), '-\u201ca\u201d\n+"a"', b'"a"\n'),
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


@pytest.mark.parametrize(
    "body", ["-\ufffd 1\n-\ufffd 2\n+\ufffd 3", "+cr\ufffdme", "-\ufffd 1\n+\xe9 1"]
)
def test_a_hunk_is_refused_if_its_bytes_in_another_encoding_are_unknown(body):
    with pytest.raises(ToolError, match="is not UTF-8"):
        edit(b"\xe9 1\n\xe8 2\n", body)


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"a.* b\\1", ".* b", "\\g<0>", b"a\\g<0>\\1"),
        (b"a\r\nb\r\nc\n", "a\nb", "A\nx\nB", b"A\r\nx\r\nB\r\nc\n"),
        (b"a\r\nb\r\n", "\nb", "", b"a\r\n"),
        (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
        (b"a\r\nb\r\n", "a\r\n", "a\n", b"a\nb\r\n"),
        (b"\xef\xbb\xbfa", "a", "b", b"\xef\xbb\xbfb"),
        (b"\xe8 caf\xe9 1", "f\ufffd 1", "f\ufffd 2", b"\xe8 caf\xe9 2"),
    ],
)
def test_a_replacement_changes_only_its_text(before, old, new, after):
    assert replace_text(before, Replace("f", old, new)) == after


@pytest.mark.parametrize(
    ("before", "old", "said"),
    [
        (b"a\n", " a", "does not hold"),
        (b"a\nb\na\n", "a", "lines 1 and 3"),
        (b"aaa", "aa", "more than once"),
        ("a".encode("utf-16"), "a", "UTF-16"),
    ],
)
def test_a_replacement_needs_exactly_one_match(before, old, said):
    with pytest.raises(ToolError, match=said):
        replace_text(before, Replace("f", old, "x"))


def test_replacing_everywhere_cannot_make_a_file_huge():
    with pytest.raises(ToolError, match="16 MiB"):
        replace_text(b"a" * 5000, Replace("f", "a", "b" * 5000, everywhere=True))


@pytest.mark.parametrize(
    ("before", "text", "after"),
    [
        (b"a\n", "b\r\nc", b"b\r\nc"),
        (b"\xef\xbb\xbfa\r\n", "b\nc\n", b"\xef\xbb\xbfb\r\nc\r\n"),
        (b"caf\xe9 1\n", "caf\ufffd 2\n", b"caf\xe9 2\n"),
    ],
)
def test_a_rewritten_file_keeps_its_encoding_and_line_endings(before, text, after):
    assert rewrite(before, Write("f", text)) == after


@pytest.mark.parametrize(
    ("line", "folder"),
    [
        (f"apply_patch <<'EOF'\n{PATCH}\nEOF\n", ""),
        (f'applypatch<<"END-1"\n{PATCH}\nEND-1', ""),
        (f"apply_patch << EOF\n{PATCH}", ""),
        ("apply_patch <<-\\EOF\n\t" + PATCH.replace("\n", "\n\t") + "\n\tEOF", ""),
        (f"cd 'a b'/c && apply_patch <<'EOF'\n{PATCH}\nEOF", "a b/c"),
        (f"cd a\napply_patch <<'EOF'\n{PATCH}\nEOF", "a"),
        (f"# Fix it\nset -e\napply_patch <<'EOF' 2>&1\n{PATCH}\nEOF", ""),
        ("apply_patch $'" + PATCH.replace("\n", "\\n") + "'", ""),
        (f"cat <<'EOF' | apply_patch\n{PATCH}\nEOF", ""),
        (f"apply_patch \"$(cat <<'EOF'\n{PATCH}\nEOF\n)\"", ""),
        (f"apply_patch '{PATCH}'", ""),
        (f"apply_patch <<< '{PATCH}'", ""),
        (shlex.join(["bash", "-lc", f"apply_patch <<'EOF'\n{PATCH}\nEOF"]), ""),
    ],
)
def test_a_patch_is_found_in_a_command_line(line, folder):
    found = patch_in(line)
    assert (parse(found.patch), found.folder) == (parse(PATCH), folder)


@pytest.mark.parametrize(
    "line",
    ["grep -r apply_patch .", "./apply_patch x", f"cat >a <<'A'\napply_patch <<B\n{PATCH}\nB\nA"],
)
def test_a_command_that_only_mentions_the_tool_is_no_patch(line):
    assert patch_in(line) is None


def test_a_heredoc_does_not_end_at_a_line_of_context():
    assert patch_in("apply_patch <<EOF\n EOF\n+EOF\nEOF").patch == " EOF\n+EOF\n"


@pytest.mark.parametrize(
    "form",
    [
        "apply_patch <<'EOF'\n{}\nEOF\nmake",
        "apply_patch <<'EOF' && make\n{}\nEOF",
        "rm a; apply_patch <<'EOF'\n{}\nEOF",
        "apply_patch <<'EOF'\n{0}\nEOF\napply_patch <<'EOF'\n{0}\nEOF",
    ],
)
def test_a_patch_among_other_commands_is_refused(form, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(ToolError, match="Nothing was run"):
        patch_in(form.format(PATCH))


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
