"""Random work from four servers on one home, under SIGKILL. No acknowledged fact may be lost."""

import argparse
import shutil
import sys
import tempfile
import threading
import time
import traceback
from collections import Counter
from pathlib import Path
from random import Random

from tests.soak import steps
from tests.soak.audit import audit, doctor
from tests.soak.killing import work_until_killed
from tests.soak.ledger import Ledger
from tests.support.model import MockModel, completed, says
from tests.support.servers import Site

SERVERS = 4
DOCTOR_EVERY = 20  # kills; it collects garbage while the servers work
FAULTS_SHOWN = 10


class Model(MockModel):
    def unscripted(self, seen):
        self.requests.clear()
        texts = seen.texts("user")
        prompts = list(filter(steps.PROMPT.fullmatch, texts))
        is_turn = prompts and texts[-1] == prompts[-1]
        # So many tokens that any summary is shorter.
        return [*says(steps.answer_to(prompts) if is_turn else "summary"), completed(50_000)]


def soak(site, ledger, kills, seed):
    tickets, pool, durations = iter(range(1, kills + 1)), [], {}

    def keep_killing(random):
        for ticket in tickets:
            try:
                work_until_killed(site, ledger, pool, random, durations)
            except Exception:
                ledger.faults.append(f"a server failed by itself:\n{traceback.format_exc()}")
            if ticket % DOCTOR_EVERY == DOCTOR_EVERY // 2:
                doctor(site, ledger, "--fix")
            if ticket % 100 == 0:
                print(f"{ticket} kills", flush=True)

    randoms = [Random(f"{seed} {number}") for number in range(SERVERS)]
    workers = [threading.Thread(target=keep_killing, args=(r,), daemon=True) for r in randoms]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()


def print_figures(operations):
    counts = Counter((o.label.split()[0], o.outcome.split()[0]) for o in operations)
    outcomes, kinds = ("acknowledged", "refused", "killed"), sorted({kind for kind, _ in counts})
    rows = [(kind, *(counts[kind, outcome] for outcome in outcomes)) for kind in kinds]
    totals = map(sum, list(zip(*rows, strict=True))[1:])
    for kind, *cells in [("", *outcomes), *rows, ("all", *totals)]:
        print(f"{kind:12}", *(f"{cell:>12}" for cell in cells))


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.soak", description=__doc__)
    parser.add_argument("--kills", type=int, default=12, help="default: 12")
    parser.add_argument("--seed", type=int, help="fixes the choices, though not the timing")
    options = parser.parse_args()
    if options.kills < 1:
        parser.error("--kills must be at least 1")
    seed = Random().randrange(10**6) if options.seed is None else options.seed
    print(f"seed {seed}: {options.kills} kills among {SERVERS} servers", flush=True)
    root, ledger, began = Path(tempfile.mkdtemp(prefix="soak-")), Ledger(), time.monotonic()
    with Model() as model:
        site = Site(root, model.url, None)
        soak(site, ledger, options.kills, seed)
        print_figures(ledger.operations)
        left = audit(site, ledger)
    refused = [f"the model refused a request: {why}" for why in model.rejected]
    faults = [*ledger.losses(), *ledger.faults, *refused]
    seconds = time.monotonic() - began
    print(f"{len(ledger.origins)} threads, {left} left; {len(faults)} faults; {seconds:.0f} s")
    if faults:
        print(*faults[:FAULTS_SHOWN], sep="\n\n")
        sys.exit(f"seed {seed} failed; the home and the servers' logs are in {root}")
    shutil.rmtree(root)


if __name__ == "__main__":
    main()
