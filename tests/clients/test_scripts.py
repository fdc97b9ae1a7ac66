"""`run` and `try` in scripts: piped input, schemas, streamed JSON, cost and limits."""

import json
import os
import subprocess

import pytest

from tests.support.model import PATIENCE, completed, says
from tests.support.needs import needs_git
from tests.support.tooling import will_call

PRICED = "-m gpt-6.1-sol"
SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


def plans(model, times):
    for step in range(times):
        will_call(model, "update_plan", {"plan": [{"step": str(step), "status": "pending"}]})


def test_piped_input_goes_with_the_prompt(cli, shared):
    for line, piped, sent in (
        ("run review", "a\r\nb\n", "review\n\n<stdin>\na\nb\n</stdin>"),
        ("run review", "", "review"),
        ("run", "alone", "alone"),
    ):
        cli(line, input=piped)
        assert shared.model.requests[-1].conversation == [sent]
    assert "in quotes" in cli("run two words", 2).stderr
    assert "Missing" in cli("run", 2).stderr


def test_a_silent_pipe_is_passed_over_unless_it_is_asked_for(site, model):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with (
        subprocess.Popen([site.executable, "run", "wait", "-"], env=site.env, **pipes) as waiting,
        subprocess.Popen([site.executable, "run", "hi"], env=site.env, **pipes) as passing,
    ):
        assert (passing.stdout.read(), b"left out" in passing.stderr.read()) == (b"re: hi\n", True)
        assert b"<stdin>\nlate" in waiting.communicate(b"late", PATIENCE)[0]


def test_an_answer_that_breaks_the_schema_fails(cli, shared, tmp_path):
    (schema := tmp_path / "schema.json").write_text(json.dumps(SCHEMA), encoding="utf-8-sig")

    def ask(answer, code):
        shared.model.script(*says(answer), completed())
        return cli(f"run count --output-schema {schema}", code)

    assert ask('{"n": 1}', 0).stdout == '{"n": 1}\n'
    assert shared.model.requests[-1].body["text"]["format"]["schema"] == SCHEMA
    broken = ask('{"n": "one"}', 1)
    assert (broken.stdout, "at $.n" in broken.stderr) == ("", True)
    assert "not JSON" in ask("one", 1).stderr
    assert "holds 1e999" in ask('{"n": 1, "m": 1e999}', 1).stderr
    for bad in ({"type": "thing"}, {"$schema": 5}, {"name": "wrapped", "schema": SCHEMA}):
        schema.write_text(json.dumps(bad))
        assert "no JSON Schema" in cli(f"run count --output-schema {schema}", 2).stderr


def test_an_ephemeral_run_stores_nothing_also_when_it_goes_on_from_a_thread(cli, shared):
    cli("run one --name kept")
    cli("run secret --ephemeral")
    cli("run secret --ephemeral -t kept")

    assert shared.model.requests[-1].conversation == ["one", "re: one", "secret"]
    assert (len(cli("list").stdout.splitlines()), "secret" in cli("show kept").stdout) == (1, False)


def test_events_stream_as_json_lines(cli):
    events = [json.loads(line) for line in cli("run hi --jsonl").stdout.splitlines()]
    deltas = [each["params"]["delta"] for each in events if each["method"].endswith("/delta")]
    assert ("".join(deltas), events[-1]["method"]) == ("re: hi", "turn/completed")


def test_a_declined_approval_fails_the_run_on_request(cli, shared):
    for flag, code in (("", 0), ("--fail-on-decline", 1)):
        will_call(shared.model, "exec_command", {"cmd": "touch x"})
        cli(f"run go -a untrusted {flag}", code)


def test_each_turn_has_its_own_usage_and_cost(cli, shared):
    shared.model.script(*says("dear"), completed(100_000, 10_000))
    cli(f"{PRICED} run one --name p")
    cli("fork p -n f")
    plans(shared.model, 1)

    own = json.loads(cli("run two -t f --json").stdout)["turn"]["usage"]

    first, second = (turn["usage"] for turn in json.loads(cli("show f --json").stdout)["turns"])
    assert (first["totalTokens"], first["costUsd"]) == (110_000, 0.3)
    assert (second, own["outputTokens"], own["costUsd"] < 0.01) == (own, 4, True)
    assert "110,000 tokens · $0.30" in cli("show f").stdout


@pytest.mark.parametrize(
    ("flags", "why"),
    [
        ("-c max_turn_steps=2", "limit of 2 steps"),
        ("--max-tokens 20", "used 24 tokens"),
        (f"{PRICED} --max-cost 0.00005", "its limit is $5e-05"),
    ],
)
def test_a_limit_stops_the_turn_which_says_why_and_can_go_on(cli, shared, flags, why):
    cli("run hello --name p")
    plans(shared.model, 2)

    assert why in cli(f"run loop -t p {flags}", 1).stderr
    assert cli("run more -t p").stdout == "re: more\n"


def test_a_cost_cannot_be_limited_without_a_price(cli, shared):
    asked = len(shared.model.requests)
    assert "price of `mock-model` is unknown" in cli("run hi --max-cost 1", 1).stderr
    assert len(shared.model.requests) == asked


def test_the_same_failing_call_stops_the_turn_unless_another_works_between(cli, shared):
    for times in (5, 6):
        for _ in range(times):
            will_call(shared.model, "no_such_tool", {})
        plans(shared.model, times == 5)

    assert "same failing call of `no_such_tool` 6 times" in cli("run loop", 1).stderr
    assert not shared.model._scripts


@needs_git
def test_the_limits_of_a_try_cover_all_its_forks(cli, shared, project):
    plans(shared.model, 2)
    attempts = json.loads(cli("try go -n 2 --max-tokens 24 --json", 1).stdout)
    assert [each["turn"]["usage"]["totalTokens"] for each in attempts] == [12, 12]

    shared.model.stall()
    assert "its time was up" in cli("run go --timeout 0.2s", 1).stderr


@pytest.mark.parametrize("more", [[], ["-c", 'workspaces.setup="sleep 600"']])
def test_the_time_of_a_try_covers_its_setup_and_its_turns(site, model, more):
    model.stall()
    line = [site.executable, "try", "go", "-n", "1", "--timeout", "1", *more]
    ended = subprocess.run(
        line, env=site.env, cwd=site.project, input=b"", capture_output=True, timeout=PATIENCE
    )
    assert b"its time was up" in ended.stderr


@pytest.mark.parametrize("redirect", ["0>/dev/null", "<&- >&-"])  # the first is as under `nohup`
def test_a_stream_that_is_closed_fails_no_run(site, model, redirect):
    line = ["sh", "-c", f'"$0" run hi {redirect}', site.executable]
    subprocess.run(line, env=site.env, check=True, timeout=PATIENCE)
    assert model.requests[-1].conversation == ["hi"]


def test_a_slow_pipe_is_read_to_its_end_even_if_it_does_not_block(site, model):
    reader, writer = os.pipe()
    os.set_blocking(reader, False)
    os.write(writer, b"first ")
    line = [site.executable, "run", "hi"]
    with subprocess.Popen(line, env=site.env, stdin=reader, stderr=subprocess.PIPE) as running:
        said = running.stderr.readline()
        os.write(writer, b"second")
        os.close(writer)
        running.communicate(timeout=PATIENCE)
    os.close(reader)
    assert b"Waiting for the end" in said
    assert "first second" in model.requests[-1].conversation[0]


@pytest.mark.parametrize(
    "flag", ["--timeout 1.2.3", f"--timeout {'9' * 400}", "--max-cost nan", "--max-tokens 0"]
)
def test_a_limit_that_is_no_amount_is_refused_with_an_example(cli, flag):
    assert "such as" in cli(f"run hi {flag}", 2).stderr
