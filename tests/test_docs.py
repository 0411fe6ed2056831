"""The docs agree with the product: their examples run, their lists are whole, their links work."""

import os
import re
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from ptyrpc.config import schema
from ptyrpc.config.loading import load_config
from ptyrpc.errors import Reason
from ptyrpc.features import FEATURES
from tests.harness import PTYRPC, ROOT, need

PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("clients/*/README.md")]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_the_readmes_walk_through_with_a_server_that_has_no_config(make_server):
    server = make_server()
    server.command = lambda: [*PTYRPC, "serve"]
    server.env = {name: value for name, value in server.env.items() if "XDG_" not in name}
    tools = [Path(need("grpcurl")).parent, Path(PTYRPC[0]).parent]
    server.env["PATH"] = ":".join([*map(str, tools), os.environ["PATH"]])
    server.start()

    def shell(script):
        return subprocess.check_output(
            ["bash", "-ec", script], env=server.env, text=True, timeout=60
        )

    assert "ptyrpc.v1.PtyService" in shell(server.banner[-1].removeprefix("Try: "))
    output = shell(next(block for block in blocks("README.md", "sh") if "grpcurl" in block))
    for sign in (r"42\n", '"text": "42"', '"output"', "OUTCOME_KILLED", '"tail"'):
        assert sign in output


def test_every_error_is_listed_with_its_code():
    rows = re.findall(r"^\| `(\w+)` \| (\w+) \|", (ROOT / "docs/errors.md").read_text(), re.M)
    assert rows == [(reason.value, reason.code) for reason in Reason]


def test_every_feature_is_described():
    names = re.findall(r"^\| `([a-z_]+)` \|", (ROOT / "docs/compatibility.md").read_text(), re.M)
    assert names == list(FEATURES)


def test_every_config_key_is_described():
    text = (ROOT / "docs/config.md").read_text() + (ROOT / "docs/limits.md").read_text()
    keys = {key for table in schema.Table.__subclasses__() for key in table.__struct_fields__}
    assert [key for key in keys if not re.search(rf"[`.]{key}[`.\[]", text)] == []


@pytest.mark.parametrize("page", ["docs/config.md", "docs/access.md"])
def test_the_example_configs_load(page, tmp_path):
    (example,) = blocks(page, "toml")
    (tmp_path / "config.toml").write_text(example)
    assert load_config(tmp_path / "config.toml").policy().has_rules


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.DOTALL)


def anchors(page):
    """The anchors that GitHub gives a page's headings. A repeated heading gets a number."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.M)
    counts = Counter(re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings)
    return {*counts, *(f"{name}-{n}" for name, count in counts.items() for n in range(1, count))}


def test_every_link_within_the_project_leads_to_a_file_and_a_heading_that_exist():
    links = [
        (page, page.parent / path if path else page, anchor)
        for page in PAGES
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))
    ]
    assert len([anchor for _, _, anchor in links if anchor]) > 30
    broken = [
        f"{page.relative_to(ROOT)}: {target.name}#{anchor}"
        for page, target, anchor in links
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []
