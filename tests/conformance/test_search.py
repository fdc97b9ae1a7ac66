import pytest


def found(server, term, **params):
    results = server.call("thread/search", searchTerm=term, **params)["data"]
    return [result["thread"]["id"] for result in results]


def test_search_finds_literal_text_in_both_sides_messages(server):
    long = server.start("lorem " * 50 + "the NEEDLE\n\nis here" + " ipsum" * 50, "优化数据库查询")
    code = server.start('parse_config() in src/app-main.rs: "a*b" NEAR needle')
    server.start("something else")

    newer, older = server.call("thread/search", searchTerm="Needle")["data"]
    assert (newer["thread"]["id"], older["thread"]["id"]) == (code, long)
    assert newer["snippet"] == 'parse_config() in src/app-main.rs: "a*b" NEAR needle'
    assert "lorem the NEEDLE is here ipsum" in older["snippet"]
    assert older["snippet"].startswith("... ")
    assert older["snippet"].endswith(" ...")
    assert len(older["snippet"]) < 200
    for term in ("e_conf", "src/app-main.rs:", '"a*b"', "*", "()", "NEAR needle", "re: parse"):
        assert found(server, term) == [code], term
    assert found(server, "数据") == [long]
    for term in ("absent", "needle OR absent", "need*", "-needle", "words:needle", "a\0b", "^"):
        assert found(server, term) == [], term
    assert found(server, "needle", sourceKinds=["exec"]) == []
    for blank in ("", " \n"):
        refusal = server.refusal("thread/search", searchTerm=blank)
        assert (refusal.code, "non-empty searchTerm" in refusal.message) == (-32600, True)
    assert "invalid cursor" in server.refusal("thread/search", searchTerm="a", cursor="x").message

    first_page = server.call("thread/search", searchTerm="needle", limit=1)
    assert (len(first_page["data"]), bool(first_page["nextCursor"])) == (1, True)
    server.call("thread/archive", threadId=code)
    assert found(server, "needle") == [long]
    assert found(server, "needle", archived=True) == [code]


@pytest.mark.extension  # Codex skips threads that were made in the same second
def test_search_pages_in_both_directions(server):
    ids = [server.start(f"needle {number}") for number in range(3)]

    def pages(**params):
        data = server.pages("thread/search", searchTerm="needle", limit=2, **params)
        return [[result["thread"]["id"] for result in page] for page in data]

    assert pages() == [[ids[2], ids[1]], [ids[0]]]
    assert pages(sortDirection="asc") == [ids[:2], ids[2:]]
    back = server.call("thread/search", searchTerm="needle")["backwardsCursor"]
    assert found(server, "needle", cursor=back, sortDirection="asc") == [ids[2]]


@pytest.mark.extension
def test_search_finds_forks_names_and_other_servers_turns(site, server):
    parent = server.start()
    turn_id = server.turn(parent, "a naïve Café")["id"]
    fork = server.fork(parent)["id"]
    results = server.call("thread/search", searchTerm="cafe naive")["data"]
    assert [(r["thread"]["id"], r["turnId"]) for r in results] == [
        (fork, turn_id),
        (parent, turn_id),
    ]

    other = site.spawn()
    assert found(other, "afterwards") == []
    server.turn(parent, "afterwards")
    server.call("thread/name/set", threadId=fork, name="Zebra crossing")
    assert found(other, "afterwards") == found(server, "afterwards") == [parent]
    assert found(other, "cafe", sortKey="updated_at") == [parent, fork]
    (named,) = other.call("thread/search", searchTerm="zebra")["data"]
    assert (named["snippet"], named["turnId"]) == ("Zebra crossing", None)
    assert server.refusal("thread/search", searchTerm="x" * 1025).reason == "invalid-input"

    server.call("thread/delete", threadId=parent)
    assert b"afterwards" not in site.stored_bytes()
    assert (found(other, "afterwards"), found(other, "cafe")) == ([], [fork])


@pytest.mark.extension
def test_a_folder_filter_can_take_in_subfolders(server, site):
    folders = [site.project, site.project / "lib" / "deep", site.root / "project-2"]
    for folder in folders:
        folder.mkdir(parents=True, exist_ok=True)
    top, below, _ = (server.start("word", cwd=str(folder)) for folder in folders)

    for subfolders, expected in ((False, {top}), (True, {top, below})):
        where = {"cwd": str(site.project), "subfolders": subfolders}
        assert set(server.listed(**where)) == set(found(server, "word", **where)) == expected
