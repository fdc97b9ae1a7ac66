"""Fuzzes our parsers with atheris, guided by coverage. Corpora and failures go to .cache/fuzz."""

import argparse
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from tests.fuzz.samples import SAMPLES, TOKENS

ROOT = Path(__file__).parents[2]
CACHE = ROOT / ".cache/fuzz"
MAX_BYTES = 16_384
HANG_SECONDS = 30


def fuzz(name, seconds):
    """Never returns: libFuzzer ends the process."""
    import atheris

    with atheris.instrument_imports(include=["threadfork"]):
        from tests.fuzz.properties import PROPERTIES

    corpus, tokens = CACHE / name, CACHE / "tokens.dict"
    corpus.mkdir(parents=True, exist_ok=True)
    for number, sample in enumerate(SAMPLES[name]):
        (corpus / f"sample-{number}").write_bytes(sample)
    escaped = ("".join(f"\\x{byte:02x}" for byte in token[:64]) for token in TOKENS)
    tokens.write_text("".join(f'"{token}"\n' for token in escaped))
    flags = [f"-max_total_time={seconds}", f"-max_len={MAX_BYTES}", f"-timeout={HANG_SECONDS}"]
    flags += [f"-dict={tokens}", f"-artifact_prefix={CACHE}/{name}-"]
    atheris.Setup([sys.argv[0], str(corpus), *flags], PROPERTIES[name])
    atheris.Fuzz()


def passes(name, seconds):
    argv = [sys.executable, "-m", "tests.fuzz", "--seconds", str(seconds), "--only", name]
    done = subprocess.run(argv, cwd=ROOT, capture_output=True, text=True, errors="replace")
    log = done.stderr.splitlines()
    print(f"{name}: {'FAILED' if done.returncode else log[-1]}", flush=True)
    if done.returncode:
        print(done.stdout, *(line[:200] for line in log[-12:] if line[:1] != "#"), sep="\n")
    return not done.returncode


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("--seconds", type=int, default=30, help="for each property (default: 30)")
    parser.add_argument("--only", choices=SAMPLES, help="one property, with libFuzzer's output")
    options = parser.parse_args()
    if options.seconds < 1:
        parser.error("--seconds must be at least 1")
    if not find_spec("atheris"):
        sys.exit("this needs atheris: pip install atheris")
    if options.only:
        fuzz(options.only, options.seconds)
    if failed := [name for name in SAMPLES if not passes(name, options.seconds)]:
        sys.exit(f"failed: {', '.join(failed)}; the inputs are in {CACHE}")


if __name__ == "__main__":
    main()
