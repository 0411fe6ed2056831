"""griffe finds no breaking change in the public Python API, and would find one."""

import json
import re
import shutil

import griffe
import pytest

from tests.release.versions import TODAY

pytestmark = pytest.mark.xdist_group("release-python-api")


def as_griffe(name, description, container=griffe.Class):
    """Turn what programs/python_api.py prints into griffe's objects."""
    if description is None:
        return griffe.Attribute(name)
    if isinstance(description, list):
        parameters = [
            griffe.Parameter(parameter, kind=griffe.ParameterKind[kind], default=default)
            for parameter, kind, default in description
        ]
        return griffe.Function(name, parameters=griffe.Parameters(*parameters))
    parent = container(name)
    for member, inner in description.items():
        parent.set_member(member, as_griffe(member, inner))
    return parent


def api_of(version, **variables):
    package = griffe.Module("ptyrpc")
    for name, members in json.loads(version.run_program("python_api.py", **variables)).items():
        package.set_member(name, as_griffe(name, members, griffe.Module))
    return package


@pytest.fixture(scope="module")
def released_api(release):
    return api_of(release)


def breaking_changes(old, new):
    """Each change as text, such as `client.Client.read(tail): PARAMETER_REMOVED`."""
    changes = set()
    for change in griffe.find_breaking_changes(old, new):
        values = change.old_value, change.new_value
        names = [f"({value.name})" for value in values if isinstance(value, griffe.Parameter)]
        path = change.obj.path.removeprefix("ptyrpc.")
        changes.add(f"{path}{''.join(names[:1])}: {change.kind.name}")
    return changes


def test_today_has_no_breaking_change(released_api):
    assert sorted(breaking_changes(released_api, api_of(TODAY))) == []


@pytest.fixture
def changes_after(release, released_api, tmp_path):
    """Edits a copy of the release with regular expressions, and returns the breaking changes."""

    def changes_after(*edits):
        package = shutil.copytree(release.package, tmp_path / "ptyrpc")
        for files, pattern, replacement in edits:
            count = 0
            for path in package.glob(files):
                text, matches = re.subn(pattern, replacement, path.read_text())
                path.write_text(text)
                count += matches
            assert count, f"{pattern} is no longer in the release's {files}"
        return breaking_changes(released_api, api_of(release, PYTHONPATH=tmp_path))

    return changes_after


def test_breaking_changes_are_found(changes_after):
    assert changes_after(
        ("client/blocking.py", r"    screen = .*\n", ""),
        ("client/*.py", r"\bignore_case(?!=)", "fold_case"),
        ("client/__init__.py", r'    "Until",\n', ""),
        ("client/errors.py", r"NotFoundError\(PtyrpcError\)", "NotFoundError(KeyError)"),
        # Both clients inherit these three from a base class that is not exported.
        ("client/*.py", r"def node\(", "def node_name("),
        ("client/*.py", r"\bauto_acknowledge\b", "acknowledge_ends"),
        ("client/*.py", r"self\.retry_for = ", "self._retry_for = "),
        ("hooks.py", r"    decided_by: str\n", ""),
        ("addresses.py", r"def default_address\(\)", "def default_address(home)"),
    ) >= {
        "client.Client.screen: OBJECT_REMOVED",
        "client.Client.read(ignore_case): PARAMETER_REMOVED",
        "client.AsyncClient.read(ignore_case): PARAMETER_REMOVED",
        "client.Until: OBJECT_REMOVED",
        "client.NotFoundError.<base PtyrpcError>: OBJECT_REMOVED",
        "client.NotFoundError.__str__: OBJECT_REMOVED",
        "client.Client.node: OBJECT_REMOVED",
        "client.Client.__init__(auto_acknowledge): PARAMETER_REMOVED",
        "client.AsyncClient.retry_for: OBJECT_REMOVED",
        "hooks.Evaluation.decided_by: OBJECT_REMOVED",
        "addresses.default_address(home): PARAMETER_ADDED_REQUIRED",
    }


def test_additions_and_internal_renames_are_not_breaking_changes(changes_after, release):
    blocking_client = (release.package / "client/blocking.py").read_text()
    base_class = re.search(r"class Client\((\w+)\)", blocking_client)[1]
    changes = changes_after(
        ("client/*.py", rf"\b{base_class}\b", "RenamedBase"),
        ("client/calls.py", r"\w+(?=: RenamedBase)", "renamed"),
        ("client/calls.py", r"cleanup: bool = False", r"\g<0>, added: int = 0"),
    )
    assert changes == set()
