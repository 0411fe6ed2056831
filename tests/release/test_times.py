"""The last release kept no times. Its sessions still work, and it can serve and remove today's."""

import json

from tests.clients.driving import run
from tests.harness import PTYRPC, eventually
from tests.release.servers import serving
from tests.release.versions import TODAY

CONFIG = '[server]\non_stop = "keep"\n[limits]\noutput_bytes = "64KiB"'


def test_a_session_of_the_release_has_sizes_but_no_times(release):
    with serving(release, CONFIG) as server:
        session_id = server.api().prompt("cat", size={"rows": 24, "columns": 80})
        server.api().type(session_id, "old\n")
        assert server.stop() == 0
        api = server.start_as(TODAY).api()
        stream = api.Watch(id=session_id, timed=True)
        output = next(stream).output
        api.Resize(id=session_id, size={"rows": 30, "columns": 100})
        resize = next(event.resize for event in stream if event.HasField("resize"))
        api.Kill(id=session_id)
        assert (output.data, output.size.columns) == (b"old\r\nold\r\n", 80)
        assert (resize.position, resize.size.columns) == (10, 100)
        assert (output.HasField("time"), resize.HasField("time")) == (False, False)

        script = '"$@" 2>&1 >session.cast'
        export = [*PTYRPC, "export", session_id, "--address", server.address]
        assert "kept no times" in run("sh", "-c", script, "sh", *export, cwd=server.project)
        _, *events = map(json.loads, (server.project / "session.cast").read_text().splitlines())
        assert events == [[0, "o", "old\r\nold\r\n"], [0, "r", "100x30"]]


def test_the_release_serves_and_removes_sessions_that_have_times(release):
    with serving(TODAY, CONFIG) as server:
        api = server.api()
        ended, running = api.run("seq 30000").session.id, api.prompt("cat")
        api.Resize(id=running, size={"rows": 30, "columns": 100})
        output = api.output(ended)[0]
        assert server.stop() == 0
        sessions = server.state_dir / "sessions"
        assert {path.parent.name for path in sessions.glob("*/*.times")} == {ended, running}
        assert (server.state_dir / "FORMAT").read_text().split()[-1] == "1"

        api = server.start_as(release).api()
        assert (api.output(ended)[0], api.lines(ended, tail=True, limit=1)) == (output, ["30000"])
        api.type(running, "meanwhile\n")
        assert server.stop() == 0

        api = server.start_as(TODAY).api()
        api.Kill(id=running)
        resize, *outputs, _ = api.Watch(id=running, timed=True)
        assert outputs[0].output.time.ToNanoseconds() >= resize.resize.time.ToNanoseconds() > 0
        assert server.stop() == 0

        api = server.start_as(release).api()
        for session_id in (ended, running):
            api.Kill(id=session_id, cleanup=True)
        eventually(lambda: not list(sessions.iterdir()))
