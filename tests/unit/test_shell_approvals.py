from dataclasses import replace

import pytest

from tests.support.needs import needs_bubblewrap
from tests.support.shells import FULL_ACCESS, READ_ONLY, WORKSPACE, open_shell
from threadfork.tools.sandbox import session

pytestmark = [pytest.mark.anyio, needs_bubblewrap]
ESCALATED = {"sandbox_permissions": "require_escalated", "justification": "It must write."}


@pytest.fixture
async def shell(tmp_path):
    async with open_shell(tmp_path) as shell:
        shell.sandbox = READ_ONLY
        yield shell


@pytest.mark.parametrize(
    ("policy", "arguments", "reasons", "status"),
    [
        ("untrusted", {}, [None], "failed"),
        ("on-request", {}, [], "failed"),
        ("never", {}, [], "failed"),
        ("untrusted", ESCALATED, ["Outside the sandbox: It must write."], "completed"),
        ("on-request", ESCALATED, ["Outside the sandbox: It must write."], "completed"),
        ("never", ESCALATED, [], "declined"),
    ],
)
async def test_only_an_approved_escalation_leaves_the_sandbox(
    shell, policy, arguments, reasons, status
):
    shell.policy = policy
    done = await shell.run("touch made", **arguments)
    assert [question.reason for question in shell.user.questions] == reasons
    assert done.item.status == status
    assert (shell.cwd / "made").exists() == (status == "completed")


async def test_a_declined_command_does_not_run(shell):
    shell.sandbox, shell.policy, shell.user.decision = FULL_ACCESS, "untrusted", "decline"
    assert (await shell.run("touch made", shell="/bin/sh")).item.status == "declined"
    assert shell.user.questions[0].command == "/bin/sh -c 'touch made'"
    assert not (shell.cwd / "made").exists()


@pytest.mark.parametrize("change", [{"workdir": ".."}, {"shell": "/bin/sh"}, ESCALATED])
async def test_approval_for_the_session_covers_only_the_same_command(shell, change):
    shell.policy, shell.user.decision = "untrusted", "acceptForSession"
    await shell.run("true")
    await shell.run("true")
    assert len(shell.user.questions) == 1
    await shell.run("true", **change)
    assert len(shell.user.questions) == 2


async def test_untrusted_asks_before_input_but_not_before_reading(shell):
    shell.policy = "untrusted"
    session = await shell.background("cat", tty=True)
    shell.user.decision = "decline"
    assert (await shell.type(session, "word\n")).item.status == "declined"
    assert "word" in shell.user.questions[1].reason
    assert (await shell.type(session, "", yield_time_ms=20)).output == ""
    assert len(shell.user.questions) == 2


@pytest.mark.parametrize(
    ("then", "now", "arguments", "looser"),
    [
        (FULL_ACCESS, WORKSPACE, {}, True),
        (WORKSPACE, READ_ONLY, {}, True),
        (replace(READ_ONLY, network=True), READ_ONLY, {}, True),
        (WORKSPACE, WORKSPACE, ESCALATED, True),
        (WORKSPACE, WORKSPACE, {}, False),
        (READ_ONLY, WORKSPACE, {}, False),
    ],
)
async def test_input_to_a_looser_terminal_needs_approval(shell, then, now, arguments, looser):
    shell.sandbox = then
    session = await shell.background("cat", tty=True, **arguments)
    shell.sandbox = now
    shell.user.questions.clear()
    await shell.type(session, "a", yield_time_ms=0)
    shell.policy = "never"
    done = await shell.type(session, "b", yield_time_ms=0)
    assert (len(shell.user.questions), getattr(done.item, "status", "") == "declined") == (
        looser,
        looser,
    )


@pytest.fixture
def fake_bwrap(tmp_path, monkeypatch):
    """Puts a broken bwrap in a folder, as the only one. Gives the file that it makes if run."""

    def install(folder):
        program = folder / "bwrap"
        program.write_text(f"#!/bin/sh\necho >>{tmp_path}/ran; echo no namespaces >&2; exit 1")
        program.chmod(0o755)
        monkeypatch.setattr(session, "_SYSTEM_FOLDERS", ())
        monkeypatch.setenv("PATH", str(folder))
        return tmp_path / "ran"

    return install


async def test_without_a_sandbox_a_command_needs_approval(shell, tmp_path, fake_bwrap):
    ran = fake_bwrap(tmp_path)
    assert (await shell.run("true")).item.status == "completed"
    assert "no namespaces" in shell.user.questions[0].reason
    probed = ran.read_text()
    shell.policy = "never"
    refused = await shell.run("true")
    assert (refused.item.status, "No sandbox" in refused.told[0]) == ("declined", True)
    assert ran.read_text() == probed, "it is not tried again"


async def test_a_bwrap_in_a_writable_root_is_never_run(shell, fake_bwrap):
    ran = fake_bwrap(shell.cwd)
    shell.sandbox, shell.policy = WORKSPACE, "never"
    assert (await shell.run("true")).item.status == "declined"
    assert not ran.exists()
