"""A server with no config, a bad one, or one given on the command line."""

import subprocess

from threadfork import __version__


def test_without_a_model_echo_answers_until_one_is_configured(site, model):
    config = site.config.read_text()
    site.config.unlink()
    server = site.spawn()
    assert str(site.home / "config.toml") in server.notice("configWarning")["summary"]
    fork = server.fork(server.start("remember marzipan"))

    answer = server.turn(fork["id"], "what was it?")["items"][-1]["text"]

    assert fork["modelProvider"] == "echo"
    assert "not a language model" in answer
    assert "1. remember marzipan" in answer
    site.config.write_text(config)
    server = site.restart(server)
    assert server.call("thread/resume", threadId=fork["id"])["model"] == "mock-model"
    assert "`echo`" in server.notice("warning")["message"]
    server.turn(fork["id"], "and now?")
    assert model.requests[0].conversation[0] == "remember marzipan"


def test_a_bad_config_is_named_everywhere_and_fixing_it_needs_no_restart(site):
    config = site.config.read_text()
    site.config.write_text(config.replace("100000000", '"large"'))
    server = site.spawn()
    where = f"{site.config}:3: model_context_window"

    warning = server.notice("configWarning")

    assert where in warning["summary"]
    assert (warning["path"], warning["range"]["start"]["line"]) == (str(site.config), 3)
    assert where in server.refusal("thread/start").message
    assert where in server.stderr
    assert server.listed() == []
    site.config.write_text(config)
    assert server.turn(server.start(), "one")["status"] == "completed"


def test_flags_work_before_and_after_the_subcommand(site, tmp_path):
    before = (
        "-c",
        "model=first",
        "-c",
        "model_reasoning_effort=low",
        "--home",
        str(tmp_path / "h"),
    )
    after = ("--config", 'model="second"', "--listen", "stdio://", "--analytics-default-enabled")

    started = site.spawn(*before, "app-server", *after).call("thread/start")

    assert (started["model"], started["reasoningEffort"]) == ("second", "low")
    assert started["thread"]["path"].startswith(str(tmp_path / "h"))


def test_an_unknown_provider_is_refused_by_name(server):
    assert "`nope` not found" in server.refusal("thread/start", modelProvider="nope").message


def test_the_version_is_printed(site):
    printed = subprocess.check_output([site.executable, "--version"], text=True)

    assert printed == f"threadfork {__version__}\n"
