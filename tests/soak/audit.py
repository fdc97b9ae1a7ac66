"""The end of a soak: new servers read everything, and must all give the same answers."""

import json
import subprocess

from tests.soak import steps
from tests.soak.killing import serving
from tests.soak.window import Window
from tests.support.wire import Refused


def audit(site, ledger):
    """Returns the number of threads that are left."""
    doctor(site, ledger)
    with serving(site, ledger) as server:
        _claim_strays(server, ledger)
        expected = _answers(server, ledger)
    for path in site.home.glob("*.sqlite*"):
        path.unlink()
    _compare(site, ledger, expected, "without the index")
    doctor(site, ledger, "--fix")
    _compare(site, ledger, expected, "after `doctor --fix`")
    if leftovers := [f for f in doctor(site, ledger) if f["fixable"]]:
        ledger.faults.append(f"`doctor --fix` left this behind: {leftovers}")
    with serving(site, ledger) as server:
        for thread_id in expected["listed"]:
            if not Window(server, ledger, [], None).resume(thread_id):
                ledger.faults.append(f"thread {thread_id} cannot be resumed")
    return len(expected["listed"]) + len(expected["archived"])


def doctor(site, ledger, *flags):
    """Its findings. No kill may leave a problem."""
    needs_no_sandbox = ("-c", "features.shell_tool=false")
    argv = [site.executable, "doctor", "--offline", "--json", *needs_no_sandbox, *flags]
    done = subprocess.run(argv, env=site.env, cwd=site.project, capture_output=True, text=True)
    if done.returncode or "Traceback" in done.stderr:
        ledger.faults.append(f"`doctor {' '.join(flags)}` said:\n{done.stdout}{done.stderr}")
        return []
    return json.loads(done.stdout)["findings"]


def _listed(server, archived):
    pages = server.pages("thread/list", archived=archived, limit=100)
    return [thread for page in pages for thread in page]


def _claim_strays(server, ledger):
    """A thread that no reply named must be a fork whose reply a kill took."""
    for thread in _listed(server, False) + _listed(server, True):
        if thread["id"] not in ledger.origins:
            forks = [fork for fork in ledger.unanswered_forks if _may_be(fork, thread)]
            ledger.origins[thread["id"]] = steps.forked(forks, thread["name"])


def _may_be(fork, thread):
    named = (thread["name"] or "").removesuffix(")").endswith(f"fork: {fork.name}")
    return named and (fork.name[-1].isdigit() or fork.parent_id == thread["forkedFromId"])


def _answers(server, ledger):
    window = Window(server, ledger, [], None)
    answers = {thread_id: window.read(thread_id) for thread_id in ledger.origins}
    stored = {thread_id: thread for thread_id, thread in answers.items() if thread}
    for thread_id, thread in stored.items():
        if any(turn["status"] not in ("completed", "interrupted") for turn in thread["turns"]):
            ledger.faults.append(f"a turn of thread {thread_id} has not ended: {thread['turns']}")
        try:
            checkpoints = server.pages("thread/checkpoint/list", threadId=thread_id)
            answers[f"checkpoints of {thread_id}"] = checkpoints
        except Refused as refusal:
            ledger.faults.append(f"the checkpoints of thread {thread_id}: {refusal}")
    for key, archived in (("listed", False), ("archived", True)):
        answers[key] = [thread["id"] for thread in _listed(server, archived)]
        there = [i for i, t in stored.items() if ("/archived_sessions/" in t["path"]) == archived]
        if odd := set(there) ^ set(answers[key]):
            ledger.faults.append(f"the {key} threads are not those that can be read: {odd}")
    pages = server.pages("thread/search", searchTerm="follows", limit=100)
    answers["found"] = [(hit["thread"]["id"], hit["snippet"]) for page in pages for hit in page]
    return answers


def _compare(site, ledger, expected, when):
    with serving(site, ledger) as server:
        answers = _answers(server, ledger)
    for key in expected:
        if answers.get(key) != expected[key]:
            ledger.faults.append(f"{when}, {key} is {answers.get(key)}\nand was {expected[key]}")
