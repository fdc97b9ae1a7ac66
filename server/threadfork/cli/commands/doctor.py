"""`threadfork doctor`."""

import json
import logging
import os
import sys
from collections.abc import Collection, Iterable

import click
from rich.console import Console
from rich.progress import track

from threadfork.cli.options import config_source, home_options
from threadfork.cli.text import one_line
from threadfork.doctor.findings import Verdict, counted
from threadfork.refusal import Refusal

_COLOURS = {"ok": "green", "fixed": "cyan", "note": "yellow", "problem": "red"}
_FINDINGS_SHOWN = 20  # of one check


@click.command()
@click.option(
    "--fix",
    is_flag=True,
    help="Rebuild the indexes, accept lost history as thread/repair does, clear up half-made "
    "workspaces and collect garbage. No history is destroyed.",
)
@click.option("--offline", is_flag=True, help="Do not contact the model's provider.")
@click.option("--json", "as_json", is_flag=True, help="Print the report as one JSON object.")
@home_options
def doctor(fix: bool, offline: bool, as_json: bool) -> None:
    """Check the config, provider, sandbox and git, and all that the home holds.

    It spends no tokens, and is safe while servers run. The exit code is 1 if a problem remains.
    """
    from threadfork.doctor.run import examine  # slow, and --help loads this file

    logging.getLogger("threadfork").addHandler(logging.NullHandler())  # the report says it all
    source = config_source()
    try:
        verdicts = examine(source, _track, fix=fix, offline=offline)
    except (OSError, Refusal) as error:
        raise click.ClickException(one_line(str(error))) from None
    is_well = all(verdict.status != "problem" for verdict in verdicts.values())
    if as_json:
        click.echo(
            json.dumps({"ok": is_well, "home": str(source.home), **_view(verdicts)}, indent=2)
        )
    else:
        _print(verdicts)
    sys.exit(0 if is_well else 1)


def _track(names: Collection[str], title: str) -> Iterable[str]:
    if not (names and sys.stderr.isatty()):
        return names

    return track(names, title, total=len(names), console=Console(stderr=True), transient=True)


def _view(verdicts: dict[str, Verdict]) -> dict[str, object]:
    checks = [{"name": n, "status": v.status, "summary": v.summary} for n, v in verdicts.items()]
    findings = [
        {
            "check": name,
            "level": finding.level,
            "message": finding.message,
            "advice": finding.advice or None,
            "threadIds": finding.thread_ids,
            "fixable": finding.fixable,
        }
        for name, verdict in verdicts.items()
        for finding in verdict.findings
    ]
    return {"checks": checks, "findings": findings}


def _print(verdicts: dict[str, Verdict]) -> None:
    for name, verdict in verdicts.items():
        click.echo(f"{_level(verdict.status)} {name:10}  {one_line(verdict.summary)}".rstrip())
        findings = sorted(verdict.findings, key=lambda finding: finding.level != "problem")
        for finding in findings[:_FINDINGS_SHOWN]:
            click.echo(f"  {_level(finding.level)} {one_line(finding.message)}")
            if finding.advice:
                click.echo(f"          {one_line(finding.advice)}")
        if rest := findings[_FINDINGS_SHOWN:]:
            click.echo(f"          and {len(rest):,} more, which --json lists")
    levels = [finding.level for verdict in verdicts.values() for finding in verdict.findings]
    problems, fixed = levels.count("problem"), levels.count("fixed")
    ending = counted(problems, "problem") if problems else "No problems"
    click.echo(f"\n{ending}{f'; {fixed:,} fixed' if fixed else ''}.")


def _level(level: str) -> str:
    """Colour a word. Where the output is not a terminal, `click.echo` takes the colour out."""
    text = f"{level:7}"
    return text if os.environ.get("NO_COLOR") else click.style(text, fg=_COLOURS[level], bold=True)
