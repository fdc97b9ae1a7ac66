"""Kills and full disks during work on files, while a user edits them. No edit may be lost."""

import argparse
import shutil
import sys
import tempfile
import time
import traceback
from collections import Counter
from itertools import count
from pathlib import Path
from random import Random

from tests.soak.files.faults import FAULTS, KILL, KILL_WITH_GIT
from tests.soak.files.world import OPERATIONS, World
from tests.support.model import MockModel, completed, says
from tests.support.tooling import call

ROUNDS = 10  # in each world
MOST_FAILURES = 10
MISSED = "came too late"


class Model(MockModel):
    """Applies a prompt that is a patch, and then says that it is done."""

    def unscripted(self, seen):
        self.requests.clear()
        prompt, inputs = seen.conversation[-1], seen.body["input"]
        if prompt.startswith("***") and inputs[-1].get("type") != "function_call_output":
            return [call("apply_patch", {"input": prompt}, f"c{len(inputs)}"), completed()]
        return [*says("done"), completed()]


class Soak:
    def __init__(self, model):
        self.counts = Counter()  # of rounds, by operation and fault
        self.failures = 0
        self._model = model
        self._steps = {}  # that an operation takes, by whether it is in git

    @property
    def kills(self):
        return sum(self.counts[op, fault] for op in OPERATIONS for fault in (KILL, KILL_WITH_GIT))

    def measure(self, world, _, is_git):
        """Count each operation's steps, in rounds with no fault."""
        for operation in OPERATIONS:
            self._steps[operation, is_git] = world.play(operation).taken

    def sabotage(self, world, random, is_git):
        for operation in random.choices(OPERATIONS, (2, 1, 3, 3, 2), k=ROUNDS):
            (fault,) = random.choices(FAULTS, (4, 1, 1))
            saboteur = world.play(operation, fault, self._steps[operation, is_git])
            self.counts[operation, fault if saboteur.has_hit else MISSED] += 1
            if world.is_mixed:
                break

    def run(self, play, seed):
        """Play one world, which is in git if its seed is even. Keep its files if it fails."""
        root, random, is_git = Path(tempfile.mkdtemp(prefix="soak-")), Random(seed), seed % 2 == 0
        world = World(root.resolve(), self._model, random, is_git)
        try:
            with world:
                play(world, random, is_git)
                world.check_snapshots()
        except Exception:
            self.failures += 1
            print(*world.story, traceback.format_exc(), sep="\n")
            print(f"seed {seed} failed; its project and home are in {root}\n", flush=True)
        else:
            shutil.rmtree(root, ignore_errors=True)  # a killed server's git may still be at work

    def print_figures(self):
        columns = (*FAULTS, MISSED)
        rows = [(op, *(self.counts[op, column] for column in columns)) for op in OPERATIONS]
        totals = map(sum, list(zip(*rows, strict=True))[1:])
        for name, *cells in [("", *columns), *rows, ("all", *totals)]:
            print(f"{name:10}", *(f"{cell:>14}" for cell in cells))


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.soak.files", description=__doc__)
    parser.add_argument("--kills", type=int, default=12, help="at least so many; default: 12")
    parser.add_argument("--seed", type=int, help="of the first project; each next one adds 1")
    options = parser.parse_args()
    first = Random().randrange(10**6) if options.seed is None else options.seed
    print(f"seed {first}: {options.kills} kills during work on files", flush=True)
    began = time.monotonic()
    with Model() as model:
        soak = Soak(model)
        for seed in (0, 1):
            soak.run(soak.measure, seed)
        if soak.failures:
            sys.exit("it fails even without a fault")
        for seed in count(first):
            if soak.kills >= options.kills or soak.failures >= MOST_FAILURES:
                break
            soak.run(soak.sabotage, seed)
            if (seed - first) % 20 == 19:
                print(f"{soak.kills} kills", flush=True)
    soak.print_figures()
    print(f"{soak.kills} kills; {soak.failures} failures; {time.monotonic() - began:.0f} s")
    sys.exit(bool(soak.failures))


if __name__ == "__main__":
    main()
