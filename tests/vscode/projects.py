"""Prepares a site's project and config."""

import subprocess


def commit_files(project, **files):
    for name, text in files.items():
        (project / name).write_text(text)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for args in (["init", "-q"], ["add", "."], ["commit", "-qm", "Start"]):
        subprocess.run(["git", *identity, *args], cwd=project, check=True)


def configure(site, replacements):
    text = site.config.read_text()
    for old, new in replacements.items():
        assert old in text
        text = text.replace(old, new)
    site.config.write_text(text)
