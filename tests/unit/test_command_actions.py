"""A client may show a command's label in place of the command, so a label must hide nothing."""

import shlex

import pytest

from threadfork.tools.shell.actions import actions_of


@pytest.mark.parametrize(
    "line",
    [
        "sed -i s/a/b/ a",
        "sed -n '1w b' a",
        "find . -name a -delete",
        "find . -exec rm '{}' +",
        "rg --pre ./x a",
        "git grep -Orm a",
        "tree -ao b",
        "cat a | sort -o a",
        "cat a | uniq - b",
        "cat a | sh",
        "cat $(rm a)",
        "cat a b",
        "./cat a",
        "PATH=. cat a",
        "cat 'a",
    ],
)
def test_a_line_that_may_do_more_than_read_is_unknown(line):
    (action,) = actions_of(shlex.join(["/bin/sh", "-c", line]), "/project")
    assert (action.kind, action.command) == ("unknown", line)


def test_a_shell_that_the_model_chose_stays_in_view():
    (action,) = actions_of("/project/bash -c 'cat a'", "/project")
    assert (action.kind, action.command) == ("unknown", "/project/bash -c 'cat a'")
