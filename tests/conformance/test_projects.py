"""What a thread says of its project, and finding it by its folder."""

import subprocess


def test_a_thread_has_its_repositorys_commit_branch_and_origin(server, site):
    def git(*args):
        argv = ["git", "-c", "user.name=a", "-c", "user.email=a@example.com", *args]
        return subprocess.check_output(argv, cwd=site.project, env=site.env, text=True).strip()

    git("init", "-qb", "trunk")
    git("commit", "-qm", "first", "--allow-empty")
    git("remote", "add", "origin", "https://user:token@example.com/a.git")
    git("pack-refs", "--all")
    git("worktree", "add", "-qb", "side/one", site.root / "side")
    known = {"sha": git("rev-parse", "HEAD"), "originUrl": "https://example.com/a.git"}

    main, side = server.start("one"), server.start("one", cwd=str(site.root / "side"))

    assert server.read(main)["gitInfo"] == known | {"branch": "trunk"}
    assert server.read(side)["gitInfo"] == known | {"branch": "side/one"}
    assert server.fork(main)["gitInfo"] == known | {"branch": "trunk"}


def test_a_project_is_found_by_its_real_path_and_through_a_link(server, site):
    (link := site.root / "link").symlink_to(site.project)
    both = {server.start("one", cwd=str(each)) for each in (site.project, link)}
    server.start("one", cwd=str(site.root))

    for folder in (site.project, link):
        assert set(server.listed(cwd=str(folder))) == both
