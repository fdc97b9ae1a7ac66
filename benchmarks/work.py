"""The text of the benchmarks' turns. A prompt's tag decides its answer, so both can be checked."""

from dataclasses import dataclass

PROMPT_BYTES, ANSWER_BYTES = 200, 4096
PROMPT_MARK, ANSWER_MARK = "prompt#", "answer#"
CHILDREN, SPAWNING = 50, "spawn"  # the prompt with this tag is answered by starting so many

_PROSE = 'The fork shares its parent\'s turns, so `read()` returns "the same" history.\n' * 60


@dataclass(frozen=True)
class Streaming:
    deltas: int
    chunked: bool  # each event in an HTTP chunk of its own
    pause: float = 0  # seconds between events


# By the first word of a tag. Any other answer comes in one delta.
STREAMS = {
    "deltas": Streaming(20_000, chunked=False),
    "chunks": Streaming(20_000, chunked=True),
    "paced": Streaming(250, chunked=True, pause=0.02),
    "flood": Streaming(3000, chunked=False),
}


class WrongResult(Exception):
    pass


def require(condition: object, problem: str) -> None:
    if not condition:
        raise WrongResult(problem)


def tags(name: str, turns: int) -> list[str]:
    return [f"{name}-{number}" for number in range(turns)]


def prompt(tag: str) -> str:
    return f"{PROMPT_MARK}{tag} {_PROSE}"[: PROMPT_BYTES - 1] + "?"


def streaming(tag: str) -> Streaming | None:
    return STREAMS.get(tag.partition("-")[0])


def deltas(tag: str) -> list[str]:
    if stream := streaming(tag):
        return [f" {number:x}" for number in range(stream.deltas)]
    return [f"{ANSWER_MARK}{tag} {_PROSE}"[: ANSWER_BYTES - 1] + "."]


def answer(tag: str) -> str:
    return "".join(deltas(tag))


def dialogue(turn_tags: list[str]) -> list[str]:
    return [text for tag in turn_tags for text in (prompt(tag), answer(tag))]
