"""Codex's terminal UI, attached to a server of its own over a WebSocket."""

from contextlib import contextmanager

from tests.interop.programs import node_program
from tests.interop.terminal import Terminal

EMPTY_COMPOSER = "› Ask Codex"  # noqa: RUF001


class Tui(Terminal):
    def enter(self, text):
        # The composer is drawn before there is a thread; the footer's model is not.
        self.await_text(EMPTY_COMPOSER, "mock-model")
        self.paste(text)
        self.await_screen(lambda screen: EMPTY_COMPOSER not in screen, "the pasted text")
        self.press("Enter")

    def say(self, prompt):
        """Send a prompt, and wait until its turn is over."""
        self.enter(prompt)
        self.await_turn_end(f"re: {prompt}")

    def await_turn_end(self, answer):
        self.await_screen(lambda screen: "Worked for" in screen.partition(answer)[2], answer)


@contextmanager
def attached(site, *subcommand):
    """A new server and a new UI. Only the server's home knows the model."""
    home = site.root / "tui"
    home.mkdir(exist_ok=True)
    server = site.listen("ws")
    argv = [node_program("codex"), *subcommand, "--remote", server.url]
    with Tui(argv, site.env | {"CODEX_HOME": str(home)}, site.project) as tui:
        yield tui
    server.stop()
