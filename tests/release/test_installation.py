"""The installed release is the released code, and nothing of today's can stand in for it."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.clients.driving import run
from tests.harness import ROOT, need
from tests.release import cache, versions
from tests.release.versions import NO_PYTHONPATH, install_release, released_commit


def test_the_release_is_named_by_a_full_commit_id():
    assert re.fullmatch(r"[0-9a-f]{40}", released_commit())


def test_the_installed_files_are_those_of_the_commit(release):
    listing = run("git", "ls-tree", "-r", released_commit(), "src", "clients", cwd=ROOT)
    hashes, paths = zip(*(line.split(None, 3)[2:] for line in listing.splitlines()), strict=True)
    files = [release.source / path for path in paths]
    assert tuple(run("git", "hash-object", "--no-filters", *files, cwd=ROOT).split()) == hashes


def test_the_releases_interpreter_cannot_find_todays_package(release):
    script = "import sys; print(*sys.path, sep='\\n')"
    search_path = run(release.python, "-P", "-c", script, **NO_PYTHONPATH).splitlines()
    assert str(release.source / "src") in search_path
    assert str(ROOT / "src") not in search_path


def test_without_the_commit_in_git_the_tests_skip_and_say_why(monkeypatch, tmp_path):
    run(need("git"), "init", "--quiet", tmp_path)
    (tmp_path / ".ci").mkdir()
    (tmp_path / ".ci/released").write_text(released_commit())
    monkeypatch.setattr(versions, "ROOT", tmp_path)
    with pytest.raises(pytest.skip.Exception, match="not in this checkout's git history"):
        install_release()


def test_the_cache_builds_once_and_again_after_a_change_or_a_failure(monkeypatch, tmp_path):
    monkeypatch.setattr(cache, "CACHE", tmp_path / "cache")
    source, builds = tmp_path / "source", []

    def build(directory):
        builds.append(source.read_text())
        run("cp", source, directory / "copy")

    def fail(directory):
        raise OSError("the build was cut short")

    def copy(_=None):
        return (cache.cached("item", [source], build) / "copy").read_text()

    source.write_text("first")
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(copy, range(4))) == ["first"] * 4
    source.write_text("second")
    with pytest.raises(OSError, match="cut short"):
        cache.cached("item", [source], fail)
    assert (copy(), copy(), builds) == ("second", "second", ["first", "second"])
