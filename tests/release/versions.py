"""The two versions that these tests compare: the last release, and today's working tree."""

import compileall
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pytest

from tests.clients.driving import run
from tests.harness import ROOT, need
from tests.release.cache import cached

PROGRAMS = Path(__file__).parent / "programs"
# A PYTHONPATH that leads to the working tree would put today's code in front of the release's.
NO_PYTHONPATH = {"PYTHONPATH": ""}

# Every build depends on this file, so that a change to its steps takes effect.
_THIS_FILE = Path(__file__)


@dataclass(frozen=True)
class Version:
    """One version's source tree, and the interpreter that imports `ptyrpc` from that tree."""

    name: str
    source: Path
    python: Path

    @property
    def package(self):
        return self.source / "src/ptyrpc"

    @property
    def command_line(self):
        return [str(self.python), "-P", "-m", "ptyrpc"]

    def run_program(self, name, *args, **variables):
        """Run a file in `programs/` with this version's package, and return what it prints."""
        return run(self.python, "-P", PROGRAMS / name, *args, **(NO_PYTHONPATH | variables))

    @cached_property
    def proto_fields(self):
        """The full name of every field in this version's API, such as `ptyrpc.v1.Session.id`."""
        return set(self.run_program("proto_fields.py").split())

    @cached_property
    def typescript(self):
        """A directory with the compiled SDK, its `driver.mjs`, and a list of its `exports`."""
        node, sdk = need("node"), self.source / "clients/typescript"
        modules = ROOT / "clients/typescript/node_modules"
        run(need("make"), (modules / ".package-lock.json").relative_to(ROOT), cwd=ROOT)
        files = [
            sdk / "package.json",
            sdk / "tsconfig.json",
            self.source / "tests/clients/drivers/driver.mjs",
            PROGRAMS / "typescript_exports.mjs",
        ]

        def build(directory):
            shutil.copytree(sdk / "src", directory / "src")
            for file in files:
                shutil.copy(file, directory)
            (directory / "node_modules").symlink_to(modules)
            # Types are the linter's business, and a newer compiler may reject a release's.
            run(node, modules / "typescript/bin/tsc", "--noCheck", cwd=directory)
            (directory / "exports").write_text(run(node, "typescript_exports.mjs", cwd=directory))

        inputs = [_THIS_FILE, sdk / "src", ROOT / "clients/typescript/package-lock.json", *files]
        return cached(f"{self.name}/typescript", inputs, build)

    @cached_property
    def go(self):
        """A directory with the SDK's module, its compiled `driver`, and a list of its `exports`."""
        go, sdk = need("go"), self.source / "clients/go"
        driver, lister = self.source / "tests/clients/drivers/driver.go", PROGRAMS / "go_exports.go"

        def build(directory):
            shutil.copytree(sdk, directory, dirs_exist_ok=True)
            run(go, "build", "-o", "driver", shutil.copy(driver, directory), cwd=directory)
            (directory / "exports").write_text(run(go, "run", lister, "ptyrpc", cwd=directory))

        return cached(f"{self.name}/go", [_THIS_FILE, sdk, driver, lister], build)


TODAY = Version("today", ROOT, Path(sys.executable))


def released_commit():
    return (ROOT / ".ci/released").read_text().strip()


def install_release():
    """Install the commit that `.ci/released` names, or skip the test if git does not have it."""
    git, commit = need("git"), released_commit()
    found = subprocess.run(
        [git, "cat-file", "-e", f"{commit}^{{commit}}"], cwd=ROOT, capture_output=True, text=True
    )
    if found.returncode:
        pytest.skip(
            f"the release {commit} is not in this checkout's git history; use a full clone, or run "
            f"`git fetch --unshallow` ({found.stderr.strip()})"
        )

    def unpack(directory):
        archive = directory / "source.tar"
        run(git, "archive", "--output", archive, commit, cwd=ROOT)
        run("tar", "-xf", archive, cwd=directory)
        archive.unlink()
        # Where PYTHONDONTWRITEBYTECODE is set, every process would compile the package again.
        compileall.compile_dir(directory / "src", quiet=1)

    source = cached("release/source", [_THIS_FILE, commit, sys.version], unpack)
    third_party = Path(sysconfig.get_path("purelib"))
    installed = sorted(path.name for path in third_party.glob("*.dist-info"))
    environment = cached(
        "release/venv",
        [_THIS_FILE, commit, sys.version, str(third_party), *installed],
        lambda directory: _make_environment(directory, source, third_party),
    )
    return Version("release", source, environment / "bin/python")


def _make_environment(directory, source, third_party):
    """Make a virtual environment with the release's package and our own third-party packages.

    Python reads the `.pth` files of an environment's own site-packages, but not those of a
    directory that one of them adds. So today's editable install stays out of this environment.
    """
    venv.create(directory, symlinks=True)
    [site_packages] = directory.glob("lib/python*/site-packages")
    (site_packages / "release.pth").write_text(f"{source / 'src'}\n{third_party}\n")
    # pip downloads only what the release needs and today's package no longer does.
    project = tomllib.loads((source / "pyproject.toml").read_text())["project"]
    needs = [*project["dependencies"], *project["optional-dependencies"]["mcp"]]
    pip = [directory / "bin/python", "-m", "pip", "--disable-pip-version-check"]
    run(*pip, "install", "--quiet", *needs, **NO_PYTHONPATH)
