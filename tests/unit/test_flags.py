import click
import pytest

from threadfork.cli.commands.app_server import app_server
from threadfork.cli.main import main
from threadfork.cli.options import config_source


@pytest.fixture
def settings_from(monkeypatch, tmp_path):
    monkeypatch.setattr(app_server, "callback", lambda **_: found.append(config_source().flags))
    found = []

    def parse(line):
        main(["--home", str(tmp_path), *line.split()], standalone_mode=False)
        return found.pop()

    return parse


@pytest.mark.parametrize(
    ("line", "settings"),
    [
        ("--enable a app-server --enable b --disable c", {"a": True, "b": True, "c": False}),
        ("--disable a app-server --enable a -c features.a=true", {"a": False}),
    ],
)
def test_features_are_switched_on_either_side_and_off_wins(settings_from, line, settings):
    assert settings_from(line) == {"features": settings}


@pytest.mark.parametrize(
    ("flags", "settings"),
    [
        ("-m 4.1 -p work --search", {"model": "4.1", "profile": "work", "web_search": "live"}),
        ("-s read-only -a never", {"sandbox_mode": "read-only", "approval_policy": "never"}),
        ("--yolo -s read-only", {"sandbox_mode": "read-only", "approval_policy": "never"}),
        ("--oss --local-provider lmstudio", {"model_provider": "lmstudio"}),
        ("-c model=b --model a", {"model": "b"}),
    ],
)
def test_codexs_flags_set_their_config_keys(settings_from, flags, settings):
    assert settings_from(f"{flags} app-server") == settings


def test_flags_for_features_that_are_absent_do_nothing(settings_from):
    before = "--no-daemon -C /a --add-dir /b"
    assert settings_from(f"{before} app-server --code-mode-host url") == {}


@pytest.mark.parametrize(
    "line", ["--nope app-server", "-s open app-server", "app-server --ws-shared-secret-file a"]
)
def test_other_flags_are_refused(settings_from, line):
    with pytest.raises(click.UsageError):
        settings_from(line)
