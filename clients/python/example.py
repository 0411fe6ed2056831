"""Answer a prompt, search the output, and end the session. Needs a running `ptyrpc serve`."""

from ptyrpc.client import Client, Outcome, Until

PROMPT = Until(input_wanted=True)

with Client() as client:
    started = client.spawn(
        "sh", "-c", 'printf "name? "; read name; echo "hello $name"; cat', wait=PROMPT
    )
    session_id = started.session.id
    print("it asks:", started.result.text.strip())

    answered = client.write(session_id, "world", keys="Enter", wait=Until(pattern="^hello"))
    print("it answers:", answered.result.line)

    for line in client.read(session_id, pattern="hello").lines:
        print(f"found on line {line.number}:", line.text)

    print("ended:", Outcome.Name(client.kill(session_id, cleanup=True).outcome))
