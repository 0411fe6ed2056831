"""Remakes docs/console.png from real sessions: `.venv/bin/python -m tests.console.screenshot`."""

from contextlib import closing

from playwright.sync_api import expect

from tests.access.configs import asks, permissions, principal
from tests.console.running import Console, chromium
from tests.harness import ROOT, Server

CONFIG = (
    permissions("allow spawn *", "ask spawn git push *")
    + principal("agent")
    + principal("ci")
    + principal("operator", "admin", "approver")
)
FILES = {
    "test_cart.py": (
        "import unittest\n\nclass Cart(unittest.TestCase):\n"
        "    def test_total(self):\n        self.assertEqual(0.1 + 0.2, 0.3)\n"
    ),
    "migrate.py": "input('Drop the column orders.coupon? [y/N] ')\n",
    "publish.py": "import getpass\ngetpass.getpass('Passphrase for the signing key: ')\n",
}


def start_sessions(server):
    """Start a typical mix of sessions, and return the call that waits for approval."""
    for name, content in FILES.items():
        (server.project / name).write_text(content)
    checkout = server.api("fix-checkout", "agent")
    release = server.api("release-notes", "agent")
    nightly = server.api("nightly", "ci")
    checkout.finish(checkout.spawn("git", "init", "--quiet", title="Create the repository"))
    checkout.spawn("python3", "-m", "http.server", "-b", "127.0.0.1", "0", title="Dev server")
    checkout.Spawn(shell=True, description="a shell", title="Working shell")
    checkout.finish(checkout.spawn("python3", "-m", "unittest", "test_cart", title="Cart tests"))
    checkout.prompt("python3", "migrate.py", title="Migrate the database")
    release.prompt("python3", "publish.py", title="Sign the release")
    nightly.finish(nightly.spawn("python3", "-m", "compileall", ".", title="Compile the sources"))
    nightly.spawn("tail", "-F", "build.log", title="Follow the build log")
    push = ["push", "--force-with-lease", "origin", "fix-checkout"]
    held = checkout.Spawn.future(command="git", args=push, description="Publish the rebased branch")
    asks(server.api(token="operator"))
    return held


def main():
    with closing(Server(CONFIG)) as server, chromium() as browser:
        held = start_sessions(server.start())
        with closing(Console(server, token="operator")) as console:
            page = browser.new_page(
                viewport={"width": 1100, "height": 400}, device_scale_factor=1.5
            )
            console.sign_in(page)
            console.visit(page)
            expect(page.get_by_text("needs a password")).to_be_visible(timeout=60_000)
            expect(page.get_by_text("idle")).to_be_visible(timeout=60_000)
            page.screenshot(path=ROOT / "docs/console.png", full_page=True)
        held.cancel()


if __name__ == "__main__":
    main()
