"""The tools that edit, on real files."""

import errno
import os
import shutil
import subprocess
from functools import partial
from pathlib import Path

import anyio
import pytest

from tests.files.projects import Desk
from tests.support.fake_host import FakeHost
from tests.support.needs import needs_git
from threadfork import limits
from threadfork.history.items import FileEdit
from threadfork.tools.bounds import Bounds
from threadfork.tools.patch import applying
from threadfork.tools.tool import ToolError

pytestmark = pytest.mark.anyio

EDIT = "*** Update File: {}\n-old\n+new"


class Bench(FakeHost):
    def __init__(self, root):
        super().__init__()
        self.root, self.work, self.out = root, root / "work", root / "out"
        self.private = self.work / "private"
        for folder in (self.work, self.out, self.private, self.work / "sub"):
            folder.mkdir()
            (folder / "f").write_text("old\n")
        granted = {Path("/"): "read", self.work: "write"}
        bounds = Bounds(True, False, granted, private_paths=(self.private,))
        write = partial(
            Desk(root.with_name(f"{root.name}-desk")).change_files, str(self.work), None
        )
        self.tool = applying.Patcher(bounds, write)

    async def apply(self, *sections, policy="on-request", key="input"):
        patch = "\n".join(["*** Begin Patch", *sections, "*** End Patch"])
        call = self.invocation({key: patch}, cwd=str(self.work), approval_policy=policy)
        return await self.tool.run(call)

    async def use(self, tool, policy="on-request", **arguments):
        call = self.invocation(arguments, cwd=str(self.work), approval_policy=policy)
        return await tool(self.tool).run(call)

    async def refuses(self, said, *sections, **options):
        before = tree(self.root)
        with pytest.raises(ToolError, match=said):
            await self.apply(*sections, **options)
        assert tree(self.root) == before

    def swap_sub_for_a_link(self):
        shutil.rmtree(self.work / "sub")
        (self.work / "sub").symlink_to(self.out)


def tree(root):
    def state(path):
        if path.is_symlink():
            return os.readlink(path)
        return (path.read_bytes(), path.stat().st_mode) if path.is_file() else None

    return {path.relative_to(root): state(path) for path in root.rglob("*")}


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path.resolve())


async def test_a_patch_adds_moves_and_deletes_as_one_item(bench):
    work = bench.work
    (work / "f").chmod(0o751)
    await bench.apply(
        "*** Add File: a/b/new\n+hi",
        "*** Update File: f\n*** Move to: g\n-old\n+new",
        "*** Delete File: sub/f",
        key="patch",
    )
    assert bench.call.item.edits == (
        FileEdit(f"{work}/a/b/new", "add", "hi\n"),
        FileEdit(f"{work}/f", "update", "@@ -1 +1 @@\n-old\n+new\n", f"{work}/g"),
        FileEdit(f"{work}/sub/f", "delete", "old\n"),
    )
    assert (len(bench.shown), bench.call.item.status, bench.questions) == (1, "completed", [])
    assert sorted(map(str, tree(work))) == [
        "a",
        "a/b",
        "a/b/new",
        "g",
        "private",
        "private/f",
        "sub",
    ]
    assert ((work / "g").read_text(), (work / "g").stat().st_mode & 0o777) == ("new\n", 0o751)


@needs_git
async def test_git_applies_the_net_diff_of_a_turn(bench):
    work = bench.work
    (work / "latin").write_bytes(b"caf\xe9\nold\n")
    (work / "dos file").write_bytes(b"\xef\xbb\xbfa\r\nold")
    (work / "run").write_text("old\n")
    (work / "run").chmod(0o755)
    (work / "long").write_text("".join(f"{n}\n" for n in range(40)))
    (work / "link").symlink_to("f")
    copy = shutil.copytree(work, bench.root / "copy", symlinks=True)
    await bench.apply(*map(EDIT.format, ["latin", "dos file", "f"]), "*** Add File: brief\n+x")
    await bench.apply(
        "*** Delete File: brief",
        "*** Update File: f\n-new\n+newer",
        "*** Update File: long\n-2\n@@\n 7\n+x\n@@\n-30\n+y",
        "*** Delete File: link\n*** Add File: link\n+plain",
        "*** Update File: run\n*** Move to: bin/run",
        "*** Delete File: sub/f\n*** Add File: sub/f/inner\n+x",
        '*** Add File: "é"\tname\n+x\n*** Add File: empty one',
    )
    diff = bench.events[-1].diff
    assert "brief" not in diff
    subprocess.run(["git", "apply"], input=diff.encode(), cwd=copy, check=True)  # noqa: ASYNC221
    assert tree(copy) == tree(work)


async def test_a_file_can_be_rewritten_and_edited_in_one_patch(bench):
    (bench.work / "f").chmod(0o755)
    await bench.apply("*** Delete File: f", "*** Add File: f\n+old\n+2", EDIT.format("f"))
    assert (bench.work / "f").read_text() == "new\n2\n"
    assert os.access(bench.work / "f", os.X_OK)


@pytest.mark.parametrize(
    ("section", "said"),
    [
        ("*** Update File: sub/f\n-absent", "sub/f, hunk 1"),
        ("*** Delete File: absent", "does not exist"),
        ("*** Add File: sub/f\n+x", "already exists"),
        ("*** Update File: f\n*** Move to: sub/f", "already exists"),
        ("*** Delete File: sub", "is a folder"),
        (EDIT.format("pipe"), "not a regular file"),
        (EDIT.format("huge"), "larger than"),
        (EDIT.format("loop"), "leads to no file"),
        ("*** Add File: loop/x\n+x", "loop of symlinks"),
        ("*** Delete File: sub/f\n*** Add File: d/e/x\n*** Add File: f/x", "No file was changed"),
    ],
)
async def test_one_bad_operation_leaves_every_file_as_it_was(bench, monkeypatch, section, said):
    monkeypatch.setattr(limits, "PATCH_FILE_BYTES", 100)
    os.mkfifo(bench.work / "pipe")
    (bench.work / "huge").write_text("old\n" * 26)
    (bench.work / "loop").symlink_to("loop")
    await bench.refuses(said, EDIT.format("f"), section)
    assert bench.events == []


@pytest.mark.parametrize("call", ["fsync", "rename"])
async def test_a_write_that_fails_halfway_is_undone(bench, monkeypatch, call):
    real, calls = getattr(os, call), []

    def failing_once(*args, **options):
        calls.append(args)
        if len(calls) == 2:
            raise OSError(errno.ENOSPC, "No space left")
        real(*args, **options)

    monkeypatch.setattr(os, call, failing_once)
    await bench.refuses("No space left", EDIT.format("f"), EDIT.format("sub/f"))


async def test_a_patch_cancelled_in_mid_write_is_finished_and_reported(bench, monkeypatch):
    with anyio.CancelScope() as scope:
        monkeypatch.setattr(os, "fsync", lambda _: anyio.from_thread.run_sync(scope.cancel))
        await bench.apply(EDIT.format("f"), EDIT.format("sub/f"))
    assert scope.cancel_called
    assert (bench.call.item.status, (bench.work / "sub/f").read_text()) == ("completed", "new\n")


async def test_an_update_follows_a_link_and_a_delete_does_not(bench):
    (bench.work / "link").symlink_to("sub/f")
    await bench.apply(EDIT.format("link"))
    assert (bench.work / "link").is_symlink()
    await bench.apply("*** Delete File: link")
    assert not (bench.work / "link").is_symlink()
    assert (bench.work / "sub/f").read_text() == "new\n"


@pytest.mark.parametrize(
    "section",
    [
        EDIT.format("../out/f"),
        EDIT.format("to-file"),
        EDIT.format("private/f"),
        "*** Add File: to-folder/x",
        "*** Add File: to-folder/../x",
        "*** Add File: sub/.git/config",
        "*** Update File: f\n*** Move to: ../out/g",
        "*** Delete File: ../out/back",
        "*** Delete File: private/back",
    ],
)
async def test_a_path_out_of_bounds_needs_approval(bench, section):
    (bench.work / "to-file").symlink_to(bench.out / "f")
    (bench.work / "to-folder").symlink_to(bench.out)
    for folder in (bench.out, bench.private):
        (folder / "back").symlink_to(bench.work / "f")
    await bench.refuses("sandbox does not allow", section, policy="never")
    assert (bench.call.item.status, bench.questions) == ("declined", [])
    bench.decision = "decline"
    await bench.refuses("declined", section)
    bench.decision = "accept"
    await bench.apply(section)
    assert (bench.call.item.status, len(bench.questions)) == ("completed", 2)


async def test_untrusted_asks_until_the_path_is_accepted_for_the_session(bench):
    bench.decision = "acceptForSession"
    await bench.apply(EDIT.format("sub/../f"), policy="untrusted")
    await bench.apply("*** Delete File: f", policy="untrusted")
    assert (len(bench.questions), bench.approved) == (1, {bench.work / "f"})


@pytest.mark.parametrize("section", ["*** Delete File: private/f", "*** Update File: link\n-guess"])
async def test_a_protected_file_is_not_read_before_approval(bench, section):
    (bench.work / "link").symlink_to("private/f")
    bench.decision = "decline"
    await bench.refuses("declined", section)
    assert "old" not in bench.call.item.edits[0].diff


async def test_a_file_edited_during_approval_is_not_deleted(bench):
    bench.while_asking = lambda: (bench.out / "f").write_text("precious\n")
    with pytest.raises(ToolError, match="changed while"):
        await bench.apply("*** Delete File: ../out/f")
    assert (bench.out / "f").read_text() == "precious\n"


async def test_a_distant_edit_made_during_approval_is_kept(bench):
    (bench.out / "f").write_text("old\n1\n2\n3\n")
    bench.while_asking = lambda: (bench.out / "f").write_text("old\n1\n2\n3\nmine\n")
    await bench.apply(EDIT.format("../out/f"))
    assert (bench.out / "f").read_text() == "new\n1\n2\n3\nmine\n"


async def test_a_folder_swapped_for_a_link_during_approval_is_not_followed(bench):
    bench.while_asking = bench.swap_sub_for_a_link
    with pytest.raises(ToolError, match="changed while"):
        await bench.apply(EDIT.format("sub/f"), policy="untrusted")
    assert (bench.out / "f").read_text() == "old\n"


async def test_a_folder_swapped_for_a_link_after_every_check_is_not_followed(bench, monkeypatch):
    write_all = applying.write_all
    monkeypatch.setattr(
        applying, "write_all", lambda *args: (bench.swap_sub_for_a_link(), write_all(*args))
    )
    with pytest.raises(ToolError, match="Could not write"):
        await bench.apply(EDIT.format("sub/f"))
    assert (bench.out / "f").read_text() == "old\n"


@pytest.mark.skipif(not hasattr(os, "setxattr"), reason="Python sets attributes only on Linux")
async def test_a_changed_file_keeps_its_extended_attributes_and_hard_links(bench):
    work = bench.work
    os.link(work / "f", work / "twin")
    for path in (work / "f", work / "sub/f"):
        os.setxattr(path, "user.note", b"kept")

    await bench.apply(EDIT.format("f"), "*** Update File: sub/f\n*** Move to: g\n-old\n+new")

    assert [(work / name).read_text() for name in ("f", "twin", "g")] == ["new\n"] * 3
    assert [os.getxattr(work / name, "user.note") for name in ("f", "g")] == [b"kept"] * 2


async def test_the_plain_tools_add_overwrite_and_replace(bench):
    work = bench.work
    (work / "f").chmod(0o755)
    (work / "link").symlink_to("f")

    await bench.use(applying.WriteFile, path="a/new", content="x x")
    assert bench.call.item.edits == (FileEdit(f"{work}/a/new", "add", "x x"),)
    await bench.use(applying.WriteFile, file_path="link", content="new\n")
    assert bench.call.item.edits == (FileEdit(f"{work}/f", "update", "@@ -1 +1 @@\n-old\n+new\n"),)
    await bench.use(applying.EditFile, path="a/new", old_str="x", new_str="y", replace_all=True)

    assert [(work / name).read_text() for name in ("f", "a/new")] == ["new\n", "y y"]
    assert os.access(work / "f", os.X_OK)
    assert bench.events[-1].diff.count("diff --git") == 2


@pytest.mark.parametrize("path", ["../out/f", "link", "private/f"])
@pytest.mark.parametrize("tool", [applying.EditFile, applying.WriteFile])
async def test_the_plain_tools_have_a_patchs_bounds_and_approvals(bench, tool, path):
    (bench.work / "link").symlink_to(bench.out / "f")
    arguments = {"path": path, "old_string": "old", "new_string": "new", "content": "new\n"}

    with pytest.raises(ToolError, match="sandbox does not allow"):
        await bench.use(tool, "never", **arguments)
    assert (bench.call.item.status, (bench.work / path).read_text()) == ("declined", "old\n")
    await bench.use(tool, **arguments)
    assert (len(bench.questions), (bench.work / path).read_text()) == (1, "new\n")


@pytest.mark.parametrize(
    ("real", "typed"),
    [("1\u202fPM", "1 PM"), ("a b", "a\xa0b"), ("e\u0301", "\xe9"), ("d\u2019a", "d'a")],
)
async def test_a_path_is_found_by_its_only_look_alike(bench, real, typed):
    (folder := bench.work / real).mkdir()
    (folder / real).write_text("old\n")

    await bench.apply(EDIT.format(f"{typed}/{typed}"), f"*** Add File: {typed}/more\n+x")

    assert {path.name: path.read_text() for path in folder.iterdir()} == {
        real: "new\n",
        "more": "x\n",
    }


async def test_a_look_alike_is_not_guessed_among_several_and_widens_no_bounds(bench):
    for name in ("a\xa0b", "a\u202fb"):
        (bench.work / name).write_text("old\n")
    (bench.work / "c\xa0d").symlink_to(bench.out)

    await bench.refuses("does not exist", EDIT.format("a b"))
    await bench.refuses("sandbox does not allow", EDIT.format("c d/f"), policy="never")


async def test_a_patch_does_not_bring_back_a_folder_that_is_gone(bench):
    bench.work.rename(bench.root / "moved")
    await bench.refuses("no folder", "*** Add File: new\n+x")
