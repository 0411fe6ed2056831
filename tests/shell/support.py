from ptyrpc.v1 import wait_pb2
from tests.harness import need


class Shell:
    """A shell session. After a restart of the server, give it a new `api`."""

    def __init__(self, api, program="bash", **fields):
        self.api, self.program = api, program
        self.id = api.spawn(need(program), shell=True, **fields)

    def start(self, script, request_id="", **condition):
        """Send a Run, and return its result whatever the reason."""
        return self.api.Run(id=self.id, script=script, request_id=request_id, wait=condition).result

    def run(self, script, **fields):
        return done(self.start(script, **fields))

    def outcome(self, script):
        result = self.run(script)
        return result.text, result.command.exit_code

    def reading(self, script):
        """Start a script, and return the result once it is waiting for input."""
        result = self.start(script, input_wanted=True)
        assert result.reason == wait_pb2.REASON_INPUT_WANTED, result
        return result

    def type(self, text="", keys=()):
        """Type something that ends a command."""
        return done(self.api.type(self.id, text, keys, command_done=True))

    def finish(self, position):
        return done(self.api.wait(self.id, position, command_done=True))

    def commands(self):
        found, token = [], ""
        while True:
            page = self.api.ListCommands(id=self.id, page_token=token)
            found += page.commands
            if not (token := page.next_page_token):
                return found


def done(result):
    assert result.reason == wait_pb2.REASON_COMMAND_DONE, result
    assert result.command.HasField("exit_code")
    return result
