"""Sources to import, and an import without a server process."""

import json
import shutil
from pathlib import Path

from click.testing import CliRunner

from threadfork.cli.main import main
from threadfork.history.context import model_context
from threadfork.history.items import AgentMessage, ToolCall, UserMessage, text_of
from threadfork.store.pages import PageQuery

SAMPLES = Path(__file__).parent.parent / "samples"
PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGNgZGIGAAAOAAfXb+R4AAAAAElFTkSuQmCC"


def sample(name, to):
    """A copy, which a test may change."""
    return Path(shutil.copytree(SAMPLES / name, to / name))


def expected(name):
    return json.loads((SAMPLES / name / "expected.json").read_bytes())["threads"]


def command(home, *args):
    """Run `threadfork` in this process."""
    argv = ["--home", str(home), *map(str, args)]
    return CliRunner().invoke(main, argv, catch_exceptions=False)


def imported(store, *args):
    return json.loads(command(store.home, "import", "--json", *args).stdout)["data"]


def turns(store, thread_id):
    page = store.turns(thread_id, PageQuery(), None)
    assert not page.gaps
    return page.entries


def items(store, thread_id):
    return [timed.item for turn in turns(store, thread_id) for timed in turn.items]


def exchanges(store, thread_id):
    """As in expected.json."""
    found = []
    for turn in turns(store, thread_id):
        shown = [timed.item for timed in turn.items]
        if prompt := next((item for item in shown if isinstance(item, UserMessage)), None):
            answers = [item.text for item in shown if isinstance(item, AgentMessage)]
            found.append({"user": text_of(prompt.parts), "agent": answers})
    return found


def prompts(store, thread_id):
    return [text_of(i.parts) for i in items(store, thread_id) if isinstance(i, UserMessage)]


def told(store, thread_id):
    """What a model would be sent: the text of each entry, or the name of the tool that it calls."""
    context = model_context(store.history(thread_id)[0], origin="")
    return [e.name if isinstance(e, ToolCall) else text_of(e.parts) for e in context]


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*.jsonl*")}


def uid(number):
    return f"00000000-0000-7000-8000-{number:012}"


class Script:
    """A file of JSON lines, written as its program would, with one clock for all of them."""

    seconds = 0

    def __init__(self, path):
        self.path = path
        path.parent.mkdir(parents=True, exist_ok=True)

    @staticmethod
    def now():
        Script.seconds += 1
        hours, rest = divmod(Script.seconds, 3600)
        return f"2026-01-01T{hours:02}:{rest // 60:02}:{rest % 60:02}.000Z"

    def write(self, **line):
        with self.path.open("a") as file:
            file.write(json.dumps({"timestamp": self.now(), **line}) + "\n")
        return self


class Rollout(Script):
    """As Codex 0.114 writes one."""

    def __init__(self, home, number, parent=None, nth=None, **meta):
        self.id = uid(number)
        super().__init__(home / f"sessions/2026/01/01/rollout-2026-01-01T00-00-00-{self.id}.jsonl")
        self.line("session_meta", id=self.id, cwd=str(home), **meta)
        if parent:
            stale = f"/gone/{parent.path.name}"
            self.line("fork_reference", rollout_path=stale, nth_user_message=nth)

    def line(self, kind, /, **payload):
        return self.write(type=kind, payload=payload)

    def event(self, kind, **fields):
        return self.line("event_msg", type=kind, **fields)

    def item(self, kind, **fields):
        return self.line("response_item", type=kind, **fields)

    def message(self, role, text):
        return self.item("message", role=role, content=[{"type": "input_text", "text": text}])

    def ask(self, text):
        return self.message("user", text).event("user_message", message=text)

    def answer(self, text):
        return self.event("agent_message", message=text).message("assistant", text)

    def begin(self, text):
        return self.event("task_started", turn_id=uid(10**6 + Script.seconds)).ask(text)

    def turns(self, *texts):
        for text in texts:
            self.begin(text).answer(f"re: {text}").event("task_complete")
        return self

    def call(self, call_id, name, arguments, output):
        self.item("function_call", call_id=call_id, name=name, arguments=arguments)
        return self.item("function_call_output", call_id=call_id, output=output)


class Session(Script):
    """As pi writes one. An entry goes under `leaf`."""

    def __init__(self, folder, number, **header):
        self.id, self.leaf = uid(number), None
        super().__init__(folder / f"{number}.jsonl")
        self.write(**{"type": "session", "version": 3, "id": self.id, "cwd": str(folder)} | header)

    def entry(self, kind, **fields):
        parent, self.leaf = self.leaf, f"e{Script.seconds}"
        return self.write(type=kind, id=self.leaf, parentId=parent, **fields)

    def say(self, role, content, **fields):
        return self.entry("message", message={"role": role, "content": content, **fields})

    def turns(self, *texts):
        for text in texts:
            self.say("user", text).say("assistant", f"re: {text}", stopReason="stop")
        return self
