"""What a client is shown of the agent's commands."""

import json
import os
import re

import pytest

from tests.support.model import completed
from tests.support.tooling import call, items_of, results, will_call

UNCONFINED = {"sandbox": "danger-full-access"}


def test_a_command_says_what_it_reads_lists_or_searches(server, site, model):
    file = {"type": "read", "name": "a.txt", "path": str(site.project / "a.txt")}
    expected = {
        "cat a.txt": [file],
        "cd src && head -n 3 ../a.txt": [file],
        "nl -ba a.txt | sed -n 1,2p": [file],
        "sed -n 1,5p a.txt && ls -la src": [file, {"type": "listFiles", "path": "src"}],
        "grep -rn -A 2 'a b' src": [{"type": "search", "query": "a b", "path": "src"}],
        "find src -name '*.py'": [{"type": "search", "query": "*.py", "path": "src"}],
        "git ls-files": [{"type": "listFiles", "path": None}],
        "cat a.txt; touch b": [{"type": "unknown"}],
        "cat a.txt > b": [{"type": "unknown"}],
    }
    calls = ({"cmd": cmd, "login": False} for cmd in expected)
    model.script(*(call("exec_command", c, f"c{n}") for n, c in enumerate(calls)), completed())

    thread_id = server.start("go", **UNCONFINED)

    found = {i["id"]: i["commandActions"] for i in items_of(server, thread_id, "commandExecution")}
    commands = [[action.pop("command") for action in found[f"c{n}"]] for n in range(len(expected))]
    assert [found[f"c{n}"] for n in range(len(expected))] == list(expected.values())
    assert (commands[0], commands[-1]) == (["cat a.txt"], ["cat a.txt > b"])


def ends_of(server):
    items = (notice["item"] for notice in server.notices("item/completed"))
    return [outcome(item) for item in items if item["type"] == "commandExecution"]


def outcome(item):
    return item["id"], item["status"], item["exitCode"], item["aggregatedOutput"]


def test_a_command_that_is_typed_into_is_one_item_with_all_its_output(server, model):
    def types(seen):
        session = int(re.search(r"session\D+(\d+)", json.dumps(results(seen)), re.I)[1])
        typed = {"session_id": session, "chars": "b\n", "yield_time_ms": 30000}
        return [call("write_stdin", typed, "typing"), completed()]

    asked = {"cmd": "read x; echo $x$x; exit 3", "tty": True, "login": False, "yield_time_ms": 0}
    will_call(model, "exec_command", asked, "long")
    model._scripts.append(types)

    thread_id = server.start("go", **UNCONFINED)

    server.take(lambda m: m.get("params", {}).get("item", {}).get("exitCode") == 3)
    assert ends_of(server) == [("long", "failed", 3, "b\r\nbb\r\n")]
    assert server.notice("item/commandExecution/terminalInteraction")["itemId"] == "long"
    assert list(map(outcome, items_of(server, thread_id, "commandExecution"))) == ends_of(server)


def outlive_a_turn(server, site, model):
    """A thread whose command still runs, its turn, and a function that lets the command end."""
    os.mkfifo(pipe := site.project / "pipe")
    asked = {"cmd": "echo a; cat pipe", "login": False, "yield_time_ms": 0}
    will_call(model, "exec_command", asked, "long")
    thread_id = server.start(**UNCONFINED)
    turn_id = server.turn(thread_id, "go")["id"]

    def finish():
        pipe.write_text("b\n")
        return server.take(lambda m: m.get("params", {}).get("item", {}).get("exitCode") == 0)

    return thread_id, turn_id, finish


def test_a_command_that_outlives_its_turn_completes_at_its_end(server, site, model):
    thread_id, turn_id, finish = outlive_a_turn(server, site, model)
    server.turn(thread_id, "meanwhile")
    assert ends_of(server) == []

    assert finish()["params"]["turnId"] == turn_id

    assert ends_of(server) == [("long", "completed", 0, "a\nb\n")]
    deltas = server.notices("item/commandExecution/outputDelta")
    assert "".join(each["delta"] for each in deltas).endswith("b\n")
    stored = items_of(site.restart(server), thread_id, "commandExecution")
    assert list(map(outcome, stored)) == ends_of(server)


@pytest.mark.extension
def test_a_fork_has_a_commands_end_only_if_that_came_before_it(server, site, model):
    thread_id, _, finish = outlive_a_turn(server, site, model)
    early = server.fork(thread_id)["id"]
    assert items_of(server, thread_id, "commandExecution")[0]["status"] == "inProgress"
    finish()
    late = server.fork(thread_id)["id"]

    codes = [items_of(server, each, "commandExecution")[0]["exitCode"] for each in (early, late)]
    assert codes == [None, 0]
    assert server.turn(late, "next")["status"] == "completed"
