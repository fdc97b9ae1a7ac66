"""The `threadfork` command. An editor's usual call sets nothing, and starts without the parser."""

import signal
import sys

_PLAIN_SERVER = (["app-server"], ["app-server", "--stdio"], ["app-server", "--listen", "stdio://"])


def main() -> None:
    if sys.argv[1:] not in (*_PLAIN_SERVER, ["acp"]):
        from threadfork.cli.main import main as with_parser

        with_parser()
        return
    try:
        _serve()
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


def _serve() -> None:
    from threadfork.cli import process

    process.begin()

    from threadfork.config.home import find_home
    from threadfork.config.source import ConfigSource

    serve = process.serve_acp if sys.argv[1] == "acp" else process.serve_stdio
    serve(ConfigSource(find_home(None), {}))


if __name__ == "__main__":
    main()
