"""`thread/rewrite` and the `recall` tool, over the wire. `tests/files` has the files' side."""

import json
from base64 import b64encode
from contextlib import ExitStack
from itertools import count
from urllib.parse import quote

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from tests.support.apis import MOCKS
from tests.support.compacting import checkpoints, compact
from tests.support.model import MockModel, completed, says
from tests.support.servers import Site
from tests.support.shapes import check_message
from tests.support.sub_agents import play, spawn, wait
from tests.support.tooling import results, tell, will_call
from tests.support.traces import files_with
from tests.support.wire import dialogue, text_input, texts_of
from threadfork import limits
from threadfork.history.items import Text, ToolCall
from threadfork.history.redaction import Redaction
from threadfork.tools.results import clip

PADDING = " padding" * 80  # or a summary would be no shorter than the conversation


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with MockModel() as model, Site(tmp_path_factory.mktemp("a"), model.url, check_message) as site:
        site.configure("workspaces.snapshots = false\n")
        yield site.spawn(), model, site


def rewrite(server, thread_id, **params):
    return server.call("thread/rewrite", threadId=thread_id, **params)


def ids_of(server, thread_id):
    return [turn["id"] for turn in server.turns(thread_id)]


class Copies:
    """The model that copies: a thread is a list of turns, each a list of texts or a summary."""

    words = count()

    def __init__(self, server, model, draw):
        self.server, self.model, self.draw = server, model, draw
        self.threads = {server.start(): []}
        self.turn(*self.threads)

    def turn(self, thread_id):
        for _ in range(self.draw(st.integers(1, 3))):
            prompt = f"word{next(self.words)}x{PADDING}"
            self.server.turn(thread_id, prompt)
            self.threads[thread_id].append(dialogue(prompt))

    def compact(self, thread_id):
        self.turn(thread_id)
        summary = " ".join(turn[0][:12] for turn in self.spoken(thread_id).values())
        assert compact(self.server, self.model, thread_id, summary)["status"] == "completed"
        self.threads[thread_id].append(summary)

    def fork(self, thread_id):
        at = self.place(thread_id)
        fork = self.server.fork(thread_id, lastTurnId=ids_of(self.server, thread_id)[at])
        self.threads[fork["id"]] = self.threads[thread_id][: at + 1]
        self.turn(fork["id"])

    def revert(self, thread_id):
        turn_id = ids_of(self.server, thread_id)[at := self.place(thread_id)]
        self.server.call("thread/revert", threadId=thread_id, beforeTurnId=turn_id)
        del self.threads[thread_id][at:]
        self.turn(thread_id)

    def rewrite(self, thread_id):
        old, ids, draw = self.threads[thread_id], ids_of(self.server, thread_id), self.draw
        spoken = sorted(self.spoken(thread_id))
        dropped = draw(st.sets(st.sampled_from(range(len(old))), max_size=2))
        ends = sorted(draw(st.lists(st.sampled_from(spoken), max_size=2)))
        squashed = [at for at in range(ends[0], ends[-1] + 1) if at not in dropped] if ends else []
        first_change = min([*dropped, *ends, len(old)])
        heading = f"(A summary takes the place of {len(squashed)} turn{'s' * (len(squashed) > 1)}"
        new = [
            [f"{heading} here.)", "short"] if at in squashed else turn
            for at, turn in enumerate(old)
            if at not in (*dropped, *squashed[1:])
            if at in squashed or at < first_change or not isinstance(turn, str)
        ]
        picks = []
        for other in draw(st.lists(st.sampled_from(list(self.threads)), max_size=2)):
            at = draw(st.sampled_from(sorted(self.spoken(other))))
            picks.append({"threadId": other, "turnId": ids_of(self.server, other)[at]})
            new.append(self.threads[other][at])
        words = [old[at][0].split()[0] for at in spoken if old[at][0].startswith("word")]
        secrets = draw(st.lists(st.sampled_from(words), max_size=1)) if words else []
        if not (dropped or ends or picks or secrets):
            return
        squash = [{"firstTurnId": ids[ends[0]], "lastTurnId": ids[ends[-1]]}] if ends else []
        done = rewrite(
            self.server,
            thread_id,
            drop=[ids[at] for at in dropped],
            squash=[each | {"summary": "short"} for each in squash],
            pick=picks,
            redact=secrets,
        )
        for secret in secrets:
            new = json.loads(json.dumps(new).replace(secret, "[redacted]"))
        self.threads[made := done["thread"]["id"]] = new
        self.check(made)
        if not self.spoken(made):
            self.turn(made)
        if draw(st.booleans()):
            self.server.call("thread/delete", threadId=thread_id)
            del self.threads[thread_id]

    def place(self, thread_id):
        return self.draw(st.sampled_from(range(len(self.threads[thread_id]))))

    def spoken(self, thread_id):
        return {at: x for at, x in enumerate(self.threads[thread_id]) if not isinstance(x, str)}

    def check(self, thread_id):
        turns, told, summaries = self.threads[thread_id], [], []
        read = self.server.read(thread_id)
        expected = [[] if isinstance(turn, str) else turn for turn in turns]
        assert [texts_of([turn]) for turn in read["turns"]] == expected
        assert len({turn["id"] for turn in read["turns"]}) == len(turns)
        assert read["preview"][:20] == next((turn[0] for turn in expected if turn), "")[:20]
        for turn in turns:
            summaries += [turn] * isinstance(turn, str)
            told = told[-2:-1] if isinstance(turn, str) else told + turn
        assert [c["summary"] for c in checkpoints(self.server, thread_id)] == summaries[::-1]
        self.server.turn(self.server.fork(thread_id, ephemeral=True)["id"], "next")
        assert self.model.requests[-1].conversation == [*told, "next"]


@settings(max_examples=12, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
@given(st.data())
def test_a_rewrite_agrees_with_a_model_that_copies(shared, data):
    copies = Copies(*shared[:2], data.draw)
    steps = st.sampled_from(["turn", "compact", "fork", "revert", "rewrite"])
    for step in (*data.draw(st.lists(steps, min_size=1, max_size=4)), "rewrite"):
        getattr(copies, step)(data.draw(st.sampled_from(list(copies.threads)[::-1])))
    for thread_id in copies.threads:
        copies.check(thread_id)
    assert shared[1].rejected == []


def test_requests_stay_well_formed_and_keep_the_prefix_on_each_api(site):
    with ExitStack() as stack, site.config.open("a", buffering=1) as config:
        mocks = {api: stack.enter_context(kind()) for api, kind in MOCKS.items()}
        for api, mock in mocks.items():
            config.write(f'[model_providers.{api}]\nbase_url = "{mock.url}"\nwire_api = "{api}"\n')
        server, effort = site.spawn(), {"model_reasoning_effort": "low"}
        for api, mock in mocks.items():
            thread_id = server.start(modelProvider=api, model="claude-haiku-4-5", config=effort)
            for word in ("one", "two", "three"):
                mock.reply(thought=f"thought {word}", calls=[("c", "update_plan", '{"plan": []}')])
                mock.reply(f"answer {word}")
                server.turn(thread_id, f"prompt {word}")
            _, second, third = ids_of(server, thread_id)
            cached = mock.history(mock.requests[1])

            picks = [{"threadId": thread_id, "turnId": third}]
            made = rewrite(server, thread_id, drop=[second], pick=picks)["thread"]

            assert server.turn(made["id"], "next")["status"] == "completed"
            told = str(mock.requests[-1].body)
            assert mock.history(mock.requests[-1])[: len(cached)] == cached
            assert (told.count("answer three"), told.count("The plan is updated")) == (2, 3)
            assert not any(x in told for x in ("prompt two", "answer two", "thought t"))
            assert mock.rejected == []


def test_a_dropped_turn_comes_back_by_no_summary_recall_name_or_search(shared):
    server, model, site = shared
    thread_id = server.start("kept", f"marzipan{PADDING}")
    assert "marzipan" in tell(server, model, thread_id, "recall", {"turn": 2})
    compact(server, model, thread_id, "We spoke of marzipan.")
    server.turn(thread_id, "later")
    server.call("thread/name/set", threadId=thread_id, name="About Marzipan")
    ids = ids_of(server, thread_id)

    dry = rewrite(server, thread_id, drop=ids[1:2], dryRun=True)
    model.script(*says("written by the model"), completed())
    squash = [{"firstTurnId": ids[1], "lastTurnId": ids[-1]}]
    squashed = rewrite(server, thread_id, drop=ids[1:2], squash=squash)["thread"]
    asked = str(model.requests[-1].body)
    made = rewrite(server, thread_id, drop=ids[1:2])

    assert (dry["thread"], dry["tokensAfter"]) == (None, made["tokensAfter"])
    assert ("later" in asked, "marzipan" in asked, "kept" in asked) == (True, False, False)
    assert server.texts(squashed["id"])[-1] == "written by the model"
    assert "compaction" in made["warnings"][0]
    assert "No earlier turn" in tell(
        server, model, made["thread"]["id"], "recall", {"query": "marzi"}
    )
    assert "marzipan" not in str(model.requests[-1].body)
    assert server.listed(limit=1, sortKey="updated_at") == [made["thread"]["id"]]
    found = server.call("thread/search", searchTerm="marzipan")["data"]
    assert [each["thread"]["id"] for each in found] == [thread_id]
    server.call("thread/delete", threadId=thread_id)
    assert files_with(site.home, "arzipan") == []


def test_a_dropped_task_comes_back_by_no_list_of_sub_agents(server, site, model):
    play(model, delegate=[spawn("study the nougat"), wait()])
    thread_id = server.start("first", "delegate", "later")
    assert "nougat" in str(model.requests[-1].texts("developer"))

    made = rewrite(server, thread_id, drop=ids_of(server, thread_id)[1:2])["thread"]

    server.turn(made["id"], "next")
    assert "nougat" not in f"{model.requests[-1].body} {site.rollout(made['id']).read_text()}"


def test_no_piece_of_a_secret_stays_where_a_name_a_recall_or_a_merge_has_cut_it(shared):
    server, model, site = shared
    secret, reach = "sk-7Hq2Zr9w" + "x7" * 40, limits.RECALL_EXCERPT_CHARS // 2
    thread_id = server.start(f"{'needle':{reach - 40}}{secret}")
    assert secret[:30] in tell(server, model, thread_id, "recall", {"query": "needle"})
    tell(server, model, thread_id, "recall", {"turn": 1, "offset": reach - 20})
    fork = server.fork(thread_id)["id"]
    server.turn(fork, f"{'a':{limits.SUMMARY_EXCERPT_BYTES // 2 - 40}}{secret}{PADDING * 30}")
    server.call("thread/merge", threadId=fork, summary="Nothing new.")
    assert secret[:11] in server.texts(thread_id)[-2]
    server.call("thread/name/set", threadId=thread_id, name=f"use {secret[:20]}")

    done = rewrite(server, thread_id, redact=[secret])

    assert (done["thread"]["name"], done["remains"]["threadIds"]) == ("use [redacted]", [fork])
    for each in (thread_id, fork):
        server.call("thread/delete", threadId=each)
    assert files_with(site.home, "7Hq2Zr9w") == files_with(site.home, "x7x7x7") == []


def test_a_client_that_leaves_before_a_squashs_summary_gets_no_thread(server, site, model):
    thread_id = server.start("one")
    [turn_id] = ids_of(server, thread_id)
    model.stall()
    squash = [{"firstTurnId": turn_id, "lastTurnId": turn_id}]
    asked = server.send("thread/rewrite", threadId=thread_id, squash=squash)

    assert server.stop() == 0

    assert (server.reply(asked)["error"]["data"]["reason"], len(site.rollouts())) == (
        "interrupted",
        1,
    )


def test_after_a_redaction_and_a_delete_no_byte_of_the_home_has_the_secret(site, model):
    secret, server = "hu\"sh/é'9f3KQ7+x\\n", site.spawn()
    forms = [json.dumps(secret), json.dumps(json.dumps(secret)), quote(secret, safe="")]
    root = server.start("clean", sandbox="danger-full-access")
    server.turn(root, f"reverted {secret}")
    server.call("thread/revert", threadId=root, beforeTurnId=ids_of(server, root)[1])
    thread_id = server.fork(root, developerInstructions=f"{secret}{PADDING * 3}")["id"]
    server.call("thread/delete", threadId=root)
    server.turn(thread_id, [*text_input(f"my key {secret[:6]}"), *text_input(secret[6:])])
    model.reply(f"It is {secret}", thought=f"so {secret}")
    server.turn(thread_id, " ".join([secret, *forms]))
    (site.root / "key").write_text(f"{'x' * 9000} {secret}")
    will_call(model, "exec_command", {"cmd": "cat ../key", "justification": secret})
    server.turn(thread_id, "read it")
    compact(server, model, thread_id, f"The key is {secret}")
    injected = {"type": "message", "role": "user", "content": b64encode(secret.encode()).decode()}
    server.call("thread/inject_items", threadId=thread_id, items=[injected])
    server.call("thread/name/set", threadId=thread_id, name=f"key {secret}")
    server.call("thread/goal/set", threadId=thread_id, objective=f"use {secret}", status="paused")
    (site.home / "chat-history").write_text(f"\n# today\n+my key {secret}\n")
    (site.home / "notes.txt").write_text(secret)
    heir, stranger = server.fork(thread_id, name="heir")["id"], server.start(secret)
    assert len(server.call("thread/search", searchTerm="9f3KQ7")["data"]) == 3

    done = rewrite(server, thread_id, redact=[secret, "not there"])

    made = done["thread"]
    others, paths = sorted([heir, stranger]), [str(site.home / "notes.txt")]
    assert done["remains"] == {"threadIds": others, "snapshots": [], "paths": paths}
    (site.home / "notes.txt").unlink()
    assert (made["name"], done["warnings"][0][-3:]) == ("key [redacted]", ": 2")
    assert len(checkpoints(server, made["id"])) == 1
    for each in (thread_id, heir, stranger):
        server.call("thread/delete", threadId=each)
    server.turn(made["id"], "next")
    assert "It is [redacted]" in server.texts(made["id"])
    assert "9f3KQ7" not in f"{done} {model.requests[-1].body} {server.stderr}"
    for trace in ("9f3KQ7", injected["content"][:16], "sealed"):
        assert files_with(site.home, trace) == []


def test_redaction_keeps_json_whole_and_finds_what_a_cut_or_a_diff_leaves():
    redaction = Redaction(["sk-0123456789", "6789abc", "first line of it\nsecond line of it"])
    call = ToolCall("sk-0123456789", "run", '{"a": "\\u0073k-0123456789abc", "n": 1}')
    cut = clip(f"{'a' * 30}sk-0123456789{'b' * 500}sk-0123456789{'c' * 30}", 104)

    assert redaction.value(call) == ToolCall(call.call_id, "run", '{"a":"[redacted]","n":1}')
    assert ("sk-0" in cut, "6789" in cut) == (True, True)
    assert redaction.text(cut).count("[redacted]") == 2
    assert redaction.value(Text("1 first line of it\r\n2 second line of it")) == Text(
        "1 [redacted]\r\n2 [redacted]"
    )


def test_bad_requests_are_refused_and_make_nothing(shared):
    server = shared[0]
    thread_id = server.start("one", "two")
    first, second = ids_of(server, thread_id)
    both = {"firstTurnId": first, "lastTurnId": second, "summary": "a"}
    for reason, params in [
        ("nothing-to-rewrite", {"files": True, "drop": []}),
        ("nothing-to-rewrite", {"redact": ["never said"]}),
        ("turn-not-found", {"drop": [first, "other"]}),
        ("turn-not-found", {"pick": [{"threadId": thread_id, "turnId": "other"}]}),
        ("invalid-input", {"redact": [" "]}),
        ("invalid-input", {"squash": [both, both]}),
        ("invalid-input", {"squash": [{"firstTurnId": second, "lastTurnId": first}]}),
    ]:
        assert server.refusal("thread/rewrite", threadId=thread_id, **params).reason == reason
    assert len(server.call("thread/tree", threadId=thread_id)["data"]) == 1


def test_damage_behind_a_compaction_is_reported_and_keeps_no_secret_in(shared):
    server, model, site = shared
    thread_id = server.start("before", f"lost sk-damaged{PADDING}")
    compact(server, model, thread_id, "short")
    server.call("thread/archive", threadId=thread_id)
    file = site.rollout(thread_id)
    file.write_bytes(file.read_bytes().replace(b"re: lost", b"re: changed"))

    done = rewrite(server, thread_id, redact=["sk-damaged"])

    assert "lacks what is lost" in done["warnings"][0]
    server.call("thread/delete", threadId=thread_id)
    assert files_with(site.home, "sk-damaged") == []
    assert server.turn(done["thread"]["id"], "next")["status"] == "completed"


def test_a_pick_brings_no_settings_and_an_ephemeral_thread_is_copied(shared):
    server, model, _ = shared
    other = server.start(developerInstructions="theirs")
    turn = server.turn(other, "bold", sandboxPolicy={"type": "dangerFullAccess"})
    thread_id = server.fork(server.start("one"), ephemeral=True)["id"]
    server.turn(thread_id, "two")

    made = rewrite(server, thread_id, pick=[{"threadId": other, "turnId": turn["id"]}])["thread"]

    fork = server.call("thread/fork", threadId=made["id"], lastTurnId=turn["id"])
    assert fork["sandbox"]["type"] == "readOnly"
    assert texts_of(fork["thread"]["turns"]) == dialogue("one", "two", "bold")
    server.turn(made["id"], "next")
    assert "theirs" not in str(model.requests[-1].body)


def test_recall_reaches_what_a_summary_replaced_and_nothing_else(shared):
    server, model, _ = shared
    server.start("quince stranger")
    parent = server.start(f"quince inherited {'long ' * 3000}end", "quince later")
    thread_id = server.fork(parent, lastTurnId=ids_of(server, parent)[0])["id"]
    reverted = server.turn(thread_id, "quince reverted")["id"]
    server.call("thread/revert", threadId=thread_id, beforeTurnId=reverted)
    for number in range(limits.RECALL_HITS):
        server.turn(thread_id, f"Quince own {number}")
    compact(server, model, thread_id, "fruit")

    def recall(**arguments):
        return tell(server, model, thread_id, "recall", arguments)

    newest, oldest = recall(query="quince"), recall(query="quince", offset=limits.RECALL_HITS)
    [summary] = [text for text in model.requests[-1].texts("developer") if "fruit" in text]
    assert "`recall`" in summary
    assert (newest.count("Turn "), "1 older" in newest) == (limits.RECALL_HITS, True)
    assert oldest.startswith("Turn 1, offset 0: [user] quince inherited")
    assert len(recall(turn=1)) < limits.RECALL_CHARS + 100
    assert "long end" in recall(turn=1, offset=limits.RECALL_CHARS)
    assert "There is no turn 99" in recall(turn=99)
    told = str(results(model.requests[-1]))
    assert not any(word in told for word in ("stranger", "later", "reverted"))
