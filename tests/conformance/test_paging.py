"""Lists of threads, turns and items."""

import pytest

from tests.support.wire import dialogue, item_text, texts_of


@pytest.fixture
def fork(server):
    """Five turns, of which three are inherited."""
    fork = server.fork(server.start("1", "2", "3"))["id"]
    for prompt in ("4", "5"):
        server.turn(fork, prompt)
    return fork


def prompts(pages):
    return ["".join(texts_of(page)[::2]) for page in pages]


def without_nulls(turns):
    """A field that is null and one that is left out mean the same."""
    return [{name: value for name, value in turn.items() if value is not None} for turn in turns]


def test_turns_page_across_the_fork_point_in_both_directions(server, fork):
    params = {"threadId": fork, "limit": 2}
    assert prompts(server.pages("thread/turns/list", **params)) == ["54", "32", "1"]
    ascending = server.pages("thread/turns/list", **params, sortDirection="asc", itemsView="full")
    assert prompts(ascending) == ["12", "34", "5"]
    assert without_nulls(t for page in ascending for t in page) == without_nulls(server.turns(fork))
    bare = server.call("thread/turns/list", **params, itemsView="notLoaded")["data"]
    assert [turn["items"] for turn in bare] == [[], []]


def test_a_cursor_keeps_its_place_while_the_thread_grows_and_can_turn_around(server, fork):
    params = {"threadId": fork, "limit": 2}
    page = server.call("thread/turns/list", **params)
    server.turn(fork, "6")

    older = server.call("thread/turns/list", **params, cursor=page["nextCursor"])
    newer = server.call(
        "thread/turns/list", **params, cursor=page["backwardsCursor"], sortDirection="asc"
    )

    assert prompts([older["data"], newer["data"]]) == ["32", "56"]


def test_items_page_across_turns_in_both_directions(server, fork):
    def texts(**params):
        pages = server.pages("thread/items/list", threadId=fork, limit=3, **params)
        assert all(0 < len(page) <= 3 for page in pages)
        return [item_text(entry["item"]) for page in pages for entry in page]

    assert texts() == dialogue(*"12345")
    assert texts(sortDirection="desc") == dialogue(*"12345")[::-1]
    second = server.turns(fork)[1]
    assert texts(turnId=second["id"]) == dialogue("2")
    anchor = {"type": "item", "itemId": second["items"][0]["id"]}
    assert texts(turnId=second["id"], cursor=anchor) == ["re: 2"]


def test_a_resume_gives_cursors_at_the_newest_turn_and_item(server, site, fork):
    server = site.restart(server)

    resumed = server.call(
        "thread/resume", threadId=fork, excludeTurns=True, initialTurnsPage={"limit": 2}
    )

    assert resumed["thread"]["turns"] == []
    params = {"threadId": fork, "limit": 1, "sortDirection": "desc"}
    turns = server.call("thread/turns/list", **params, cursor=resumed["turnsBackwardsCursor"])
    items = server.call("thread/items/list", **params, cursor=resumed["itemsBackwardsCursor"])
    assert prompts([turns["data"], resumed["initialTurnsPage"]["data"]]) == ["5", "54"]
    assert items["data"][0]["item"]["text"] == "re: 5"


def test_a_made_up_cursor_is_refused(server):
    thread_id = server.start("one")
    for method in ("thread/list", "thread/turns/list", "thread/items/list", "thread/loaded/list"):
        refusal = server.refusal(method, threadId=thread_id, cursor="zz")
        assert (refusal.code, refusal.message) == (-32600, "invalid cursor: zz")


@pytest.mark.extension
def test_threads_page_in_each_order(server):
    ids = [server.start(f"prompt {number}") for number in range(5)]
    server.turn(ids[1], "again")

    def paged(**params):
        return [
            [thread["id"] for thread in page]
            for page in server.pages("thread/list", limit=2, **params)
        ]

    assert paged() == [[ids[4], ids[3]], [ids[2], ids[1]], [ids[0]]]
    assert paged(sortDirection="asc") == [ids[:2], ids[2:4], ids[4:]]
    for key in ("updated_at", "recency_at"):
        assert paged(sortKey=key) == [[ids[1], ids[4]], [ids[3], ids[2]], [ids[0]]]
    assert server.pages("thread/loaded/list", limit=3) == [ids[:3], ids[3:]]


def test_threads_are_filtered_by_folder_provider_source_and_id(server, site, tmp_path):
    here, there = server.start("here"), server.start("there", cwd=str(tmp_path))

    assert server.listed(cwd=str(tmp_path)) == [there]
    assert set(server.listed(cwd=[str(tmp_path), str(site.project)])) == {here, there}
    assert len(server.listed(modelProviders=[], sourceKinds=["cli", "vscode"])) == 2
    assert server.listed(modelProviders=["other"]) == []
    assert server.listed(sourceKinds=["subAgentThreadSpawn"]) == []
    assert server.listed(ancestorThreadId=here) == []
    assert (
        server.listed(excludedThreadIds=[there])
        == server.listed(includedThreadIds=[here])
        == [here]
    )


@pytest.mark.extension
def test_a_search_term_is_plain_text_found_in_a_name_or_an_inherited_preview(server):
    parent, other = server.start("Fix the Straße parser"), server.start("100% done")
    fork = server.fork(parent)["id"]
    server.call("thread/archive", threadId=parent)
    server.call("thread/name/set", threadId=other, name="It's named")

    assert server.listed(searchTerm="STRASSE") == [fork]
    assert server.listed(searchTerm="it's") == server.listed(searchTerm="%") == [other]
    assert server.listed(searchTerm="_") == []


@pytest.mark.extension
@pytest.mark.every_transport
def test_a_long_history_reads_whole_beside_a_page_of_it(server, model):
    prompts = [*(f"{number}\u2028\0é" for number in range(55)), "x" * 600_000]
    thread_id = server.start(*prompts)

    resumed = server.call(
        "thread/resume",
        threadId=thread_id,
        initialTurnsPage={"limit": 1000, "itemsView": "full", "sortDirection": "asc"},
    )

    assert texts_of(resumed["thread"]["turns"]) == dialogue(*prompts)
    assert resumed["initialTurnsPage"]["data"] == resumed["thread"]["turns"]
    assert not any("\u2028".encode() in line for line in server.raw_log if isinstance(line, bytes))
