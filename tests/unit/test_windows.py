import pytest

from threadfork.config.models import compact_at, window_of
from threadfork.config.schema import Config

CONFIG = Config.model_validate(
    {
        "model": "local",
        "model_context_window": 8000,
        "model_context_windows": {"listed": 1000},
        "profiles": {"p": {"model": "profiled", "model_context_window": 2000}, "odd": 1},
    }
)


@pytest.mark.parametrize(
    ("model", "window"),
    [("local", 8000), ("listed", 1000), ("profiled", 2000), ("claude-x", 200_000), ("other", 8000)],
)
def test_each_model_has_its_own_window(model, window):
    assert window_of(model, CONFIG, {}) == window
    assert window_of(model, CONFIG, {"model_context_window": 8000}) == 8000


def test_the_lower_of_the_two_thresholds_holds():
    limited = Config(model_auto_compact_token_limit=500)

    assert window_of("unknown", Config(), {}) is None
    assert [compact_at(window, Config()) for window in (None, 1000)] == [None, 900]
    assert [compact_at(window, limited) for window in (None, 100, 1000)] == [500, 90, 500]
