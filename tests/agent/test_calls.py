"""The tool loop, the small tools, the client's tools and the allowlist."""

from base64 import b64decode

from tests.conformance.test_input import PIXEL, PIXEL_URL
from tests.support.model import completed
from tests.support.needs import needs_bubblewrap
from tests.support.sub_agents import AGENT_TOOLS
from tests.support.tooling import (
    answer,
    asked,
    assert_every_item_is_completed,
    call,
    items_of,
    offered,
    results,
    will_call,
)

EDITING = ["apply_patch", "edit_file", "write_file"]
STEERING = ["request_user_input", "update_goal"]
BUILT_IN = [
    "exec_command",
    "write_stdin",
    *EDITING,
    "update_plan",
    "view_image",
    *STEERING,
    *AGENT_TOOLS,
]
UNCONFINED = {"sandbox": "danger-full-access"}


def declared(name, **more):
    return {
        "type": "function",
        "name": name,
        "description": f"About {name}",
        "inputSchema": {},
        **more,
    }


def test_a_wrong_call_is_explained_to_the_model_and_the_turn_goes_on(server, model):
    model.script(
        call("no_such_tool", {}, "same"),
        call("update_plan", "{not json", "same"),
        call("update_plan", "[]", ""),
        call("update_plan", {"plan": "soon"}, ""),
        call("update_plan", '{"a":' * 100 + "1" + "}" * 100, ""),
        completed(),
    )

    thread_id = server.start()
    assert server.turn(thread_id, "go")["status"] == "completed"

    words = ["There is no tool", "not valid JSON", "a JSON object", "plan: ", "too deeply"]
    told = results(model.requests[-1])
    assert [word in text for word, text in zip(words, told, strict=True)] == [True] * 5
    assert offered(model.requests[0]) == [*BUILT_IN, "recall"]
    items = items_of(server, thread_id, "dynamicToolCall")
    assert [(i["status"], i["contentItems"][0]["text"]) for i in items] == [
        ("failed", text) for text in told
    ]
    assert (items[0]["tool"], items[3]["arguments"]) == ("no_such_tool", {"plan": "soon"})
    assert_every_item_is_completed(server)


def test_a_plan_is_shown_and_an_image_is_seen(server, site, model):
    (image_path := site.project / "at 1\u202fPM.png").write_bytes(b64decode(PIXEL))
    will_call(model, "update_plan", {"plan": [{"step": "look", "status": "in_progress"}]})
    will_call(model, "view_image", {"path": "at 1 PM.png"})
    will_call(model, "view_image", {"path": "gone.png"})
    will_call(model, "view_image", {"path": str(site.home / "blobs/any")})

    thread_id = server.start("go")

    assert server.notice("turn/plan/updated")["plan"] == [{"step": "look", "status": "inProgress"}]
    assert items_of(server, thread_id, "imageView")[0]["path"] == str(image_path)
    _, (image,), missing, private = results(model.requests[-1])
    assert "The sandbox hides" in private
    assert (image["image_url"], "gone.png" in missing) == (PIXEL_URL, True)


def test_a_clients_tool_is_run_by_the_client_also_in_a_fork_after_a_restart(server, site, model):
    tools = [{"type": "namespace", "name": "ide", "description": "", "tools": [declared("open")]}]
    parent = server.start("one", dynamicTools=tools)
    server = site.restart(server)
    fork = server.fork(parent)["id"]
    for call_id in ("c1", "c2"):
        will_call(model, "ide__open", {"file": "a.py"}, call_id)
    turn_id = server.begin(fork, "go")

    request = asked(server, "item/tool/call")
    content = [{"type": "inputText", "text": "opened"}]
    answer(server, request, success=True, contentItems=content)
    answer(server, asked(server, "item/tool/call"), success=False, errorMessage="locked")
    server.end_of(turn_id)

    fields = ("callId", "namespace", "tool", "arguments")
    assert [request["params"][field] for field in fields] == ["c1", "ide", "open", {"file": "a.py"}]
    assert results(model.requests[-1]) == ["opened", "The tool failed.\nlocked"]
    done, failed = items_of(server, fork, "dynamicToolCall")
    assert (done["contentItems"], done["success"], failed["status"]) == (content, True, "failed")


def test_a_tool_outside_the_allowlist_is_neither_offered_nor_run_in_a_fork(server, site, model):
    allowed = {
        "dynamicTools": [declared("a"), declared("b")],
        "toolAllowlist": ["update_plan", "b"],
    }
    fork = server.fork(server.start("one", **allowed, **UNCONFINED))["id"]
    will_call(model, "exec_command", {"cmd": "touch ran"})

    server.turn(fork, "go")

    assert offered(model.requests[-1]) == ["update_plan", "b"]
    assert not (site.project / "ran").exists()
    server.turn(server.fork(fork, toolAllowlist=[])["id"], "none")
    assert offered(model.requests[-1]) == []


def test_a_selection_of_tools_is_restored_on_resume_and_inherited_as_at_the_cut(
    server, site, model
):
    tools = [declared(name, deferLoading=True) for name in ("readTickets", "send_mail", "other")]
    thread_id = server.start("none yet", dynamicTools=tools)
    for query in ("ticket", "send_mail"):
        will_call(model, "tool_search", {"query": query})
        server.turn(thread_id, "go")
    turn_ids = [turn["id"] for turn in server.turns(thread_id)]
    server = site.restart(server)
    server.call("thread/resume", threadId=thread_id)

    def selected(thread_id):
        server.turn(thread_id, "again")
        return offered(model.requests[-1])[len(BUILT_IN) + 2 :]

    forks = [server.fork(thread_id, lastTurnId=turn_id)["id"] for turn_id in turn_ids]
    both = ["readTickets", "send_mail"]
    assert [selected(each) for each in (*forks, thread_id)] == [[], both[:1], both, both]
    will_call(model, "other", {})
    server.turn(thread_id, "go")
    assert "with tool_search" in results(model.requests[-1])[-1]
    server.call("thread/revert", threadId=thread_id, beforeTurnId=turn_ids[2])
    assert selected(thread_id) == selected(server.fork(thread_id)["id"]) == both[:1]


def test_large_output_is_cut_for_the_model_and_stored_once(server, site, model):
    will_call(model, "exec_command", {"cmd": "seq 200000", "max_output_tokens": 10**6})
    thread_id = server.start("go", **UNCONFINED)
    (before,) = results(model.requests[-1])

    server = site.restart(server)
    server.turn(server.fork(thread_id)["id"], "again")

    assert results(model.requests[-1]) == [before]
    assert len(before.encode()) <= 64 * 1024
    assert "\n1\n2\n" in before
    assert before.endswith("\n200000\n")
    assert before.endswith(items_of(server, thread_id, "commandExecution")[0]["aggregatedOutput"])
    assert site.stored_bytes().count(b"199999") == 1


def test_background_terminals_are_listed_and_ended(server, model):
    for _ in range(3):
        will_call(model, "exec_command", {"cmd": "sleep 600", "yield_time_ms": 0})
    thread_id = server.start("go", **UNCONFINED)

    def running():
        pages = server.pages("thread/backgroundTerminals/list", threadId=thread_id, limit=2)
        return [terminal["processId"] for page in pages for terminal in page]

    first, *others = running()
    params = {"threadId": thread_id, "processId": first}
    assert server.call("thread/backgroundTerminals/terminate", **params) == {"terminated": True}
    assert (len(others), running()) == (2, others)
    server.call("thread/backgroundTerminals/clean", threadId=thread_id)
    assert running() == []


def test_an_interrupt_ends_the_turns_commands_and_keeps_their_output(server, model):
    thread_id = server.start(**UNCONFINED)
    will_call(model, "exec_command", {"cmd": "sleep 600", "yield_time_ms": 0})
    slow = call("exec_command", {"cmd": "echo begun; sleep 600", "yield_time_ms": 30000}, "")
    model.script(slow, call("update_plan", {"plan": []}, ""), completed())
    turn_id = server.begin(thread_id, "go")
    server.notice("item/commandExecution/outputDelta", delta="begun\n")

    server.call("turn/interrupt", threadId=thread_id, turnId=turn_id)
    server.turn(thread_id, "next")

    assert server.call("thread/backgroundTerminals/list", threadId=thread_id)["data"] == []
    _, cut, never_run = results(model.requests[-1])
    assert ("interrupted" in cut, "begun" in cut, "cut off" in never_run) == (True, True, True)
    assert_every_item_is_completed(server)


def test_a_review_is_a_marked_turn_that_can_write_nothing(server, site, model):
    thread_id = server.start(**UNCONFINED)
    will_call(
        model, "apply_patch", {"input": "*** Begin Patch\n*** Add File: a\n+a\n*** End Patch"}
    )

    started = server.call(
        "review/start", threadId=thread_id, target={"type": "baseBranch", "branch": "a;b"}
    )
    server.end_of(started["turn"]["id"])

    items = server.turns(thread_id)[0]["items"]
    kinds = ["enteredReviewMode", "userMessage", "fileChange", "agentMessage", "exitedReviewMode"]
    assert [item["type"] for item in items] == kinds
    assert items[-1]["review"] == items[-2]["text"]
    assert "'a;b'`" in model.requests[0].conversation[0]
    assert not (site.project / "a").exists()
    assert server.call("thread/resume", threadId=thread_id)["sandbox"]["type"] == "dangerFullAccess"


def test_a_users_own_command_runs_unconfined_without_keys_and_the_model_hears_of_it(site, model):
    server = site.spawn(env={"OPENAI_API_KEY": "sk-hidden"})
    thread_id = server.start()

    server.call(
        "thread/shellCommand", threadId=thread_id, command="touch a; echo [$OPENAI_API_KEY]"
    )
    server.notice("turn/completed")
    server.turn(thread_id, "next")

    (item,) = items_of(server, thread_id, "commandExecution")
    assert (item["source"], item["aggregatedOutput"], item["exitCode"]) == ("userShell", "[]\n", 0)
    assert (site.project / "a").exists()
    (seen,) = model.requests
    assert seen.texts("user")[0].endswith("[]\n")


def test_input_during_a_review_is_answered_after_it_with_the_threads_own_sandbox(
    server, site, model
):
    thread_id, gate = server.start(**UNCONFINED), model.stall("findings")
    target = {"type": "uncommittedChanges"}
    turn_id = server.call("review/start", threadId=thread_id, target=target)["turn"]["id"]
    server.notice("item/agentMessage/delta")
    will_call(model, "exec_command", {"cmd": "touch fixed"})

    server.begin(thread_id, "then fix it")
    gate.set()
    server.end_of(turn_id)

    assert items_of(server, thread_id, "exitedReviewMode")[0]["review"] == "findings"
    assert (site.project / "fixed").exists()


def test_codexs_switches_take_tools_away_for_good(server, site, model):
    thread_id = server.start(
        "one",
        config=dict.fromkeys(
            ("features.shell_tool", "tools.view_image", "tools.recall", "features.multi_agent"),
            False,
        ),
    )
    server = site.restart(server)

    server.turn(server.fork(thread_id)["id"], "two")

    assert [offered(seen) for seen in model.requests] == [[*EDITING, "update_plan", *STEERING]] * 2


def test_no_threads_key_and_no_excluded_variable_reaches_a_command(site, model):
    policy = "shell_environment_policy.exclude=['aws_*']"
    server = site.spawn("-c", policy, env={"THEIR_KEY": "a", "AWS_SECRET": "b", "PLAIN": "c"})
    server.start(config={"model_providers.mock.env_key": "THEIR_KEY"})
    will_call(model, "exec_command", {"cmd": "echo [$THEIR_KEY$AWS_SECRET$PLAIN]"})

    server.start("go", **UNCONFINED)

    assert results(model.requests[-1])[0].endswith("[c]\n")


@needs_bubblewrap
def test_a_command_cannot_plant_a_config_or_instructions_in_codexs_home(server, site, model):
    site.home.mkdir(exist_ok=True)
    site.config.rename(site.home / "config.toml")
    plant = "touch made; touch codex/config.toml; ln -s threadfork/config.toml codex/AGENTS.md"
    will_call(model, "exec_command", {"cmd": plant})

    server.start("go", cwd=str(site.root), sandbox="workspace-write")

    assert (site.root / "made").exists()
    assert list(site.codex_home.iterdir()) == [site.home]
