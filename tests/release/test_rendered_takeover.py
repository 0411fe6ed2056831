"""Rendered waits and `stopped` need nothing new from a keeper, so they work on the release's."""

from tests.harness import SHELL, need
from tests.release.servers import keeper_package, serving
from tests.release.versions import TODAY


def test_a_session_of_the_release_is_rendered(release):
    with serving(release, '[server]\non_stop = "keep"') as server:
        api = server.api()
        shell = api.prompt(*SHELL, env={"PS1": "$ "})
        pager = api.type(shell, f"seq 2 | {need('less')}\r")
        server.stop()
        api = server.start_as(TODAY).api()
        assert keeper_package(api, shell) == release.package

        screen = api.wait(shell, pager.position, rendered=True, input_wanted=True)
        assert (screen.alternate, screen.text.split()) == (True, ["1", "2", "(END)"])
        suspended = api.type(shell, keys=["C-z"], rendered=True, pattern="Stopped")
        assert (suspended.alternate, suspended.stopped) == (False, ["less"])

        api.wait(shell, input_wanted=True)
        redraw = r"printf 'old\n\033[Anew\n'"
        result = api.type(shell, f"{redraw}\r", rendered=True, input_wanted=True)
        assert result.text == f"$ {redraw}\nnew\n$ "
