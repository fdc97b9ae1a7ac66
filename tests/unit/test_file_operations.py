import pytest

from threadfork.files import operations
from threadfork.files.operations import claim_folder
from threadfork.files.repository import up_to_project_root
from threadfork.refusal import Refusal


@pytest.fixture
def file(tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to("real")
    (tmp_path / "real/f").write_text("work")
    return tmp_path / "real/f"


@pytest.mark.parametrize(("source", "destination"), [("real/f", "link/f"), ("real", "link/in")])
def test_a_copy_onto_itself_through_a_link_is_refused(tmp_path, file, source, destination):
    with pytest.raises(Refusal, match="itself"):
        operations.copy(tmp_path / source, tmp_path / destination, recursive=True)

    assert file.read_text() == "work"


def test_removing_a_link_or_not_recursing_spares_a_folders_files(tmp_path, file):
    operations.remove(tmp_path / "link", recursive=True, force=False)
    with pytest.raises(Refusal, match="not empty"):
        operations.remove(file.parent, recursive=False, force=True)

    assert list(tmp_path.iterdir()) == [file.parent]
    assert file.exists()


def test_a_claim_follows_only_the_links_that_it_is_told_to(tmp_path, file):
    wanted = tmp_path / "link/f"
    with pytest.raises(Refusal, match="is a link"):
        claim_folder(wanted, tmp_path, [])
    with pytest.raises(Refusal, match="names, not paths"):
        claim_folder(wanted, wanted.parent, ["../out"])

    assert claim_folder(wanted, wanted.parent, []) == (file.with_name("f-2"), True)


def test_each_folder_up_to_a_repositorys_root_is_named_once_however_it_is_spelled(tmp_path):
    for name in (".git", "sub"):
        (tmp_path / name).mkdir()
    for spelling in ("/sub", "/sub/", "//sub/."):
        assert up_to_project_root(f"{tmp_path}{spelling}") == [f"{tmp_path}/sub", str(tmp_path)]
