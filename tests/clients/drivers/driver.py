"""Makes calls through Python's asyncio client for tests/clients/driving.py, which has the protocol.

It has only the methods that the `Additions` of the shared suite use.
"""

import asyncio
import base64
import json
import sys
from contextlib import aclosing, suppress

import grpc
from google.protobuf.duration_pb2 import Duration

from ptyrpc.client import AsyncClient, PtyrpcError, Until
from ptyrpc.v1 import admin_service_pb2
from ptyrpc.v1 import pty_service_pb2 as pb2

MESSAGES = vars(pb2) | vars(admin_service_pb2)
MESSAGES |= {"RunToEndRequest": pb2.SpawnRequest, "FeedRequest": pb2.WriteRequest}


def keywords(message):
    """A request's fields as a user would write them: only those that are set."""
    fields = {}
    for field, value in message.ListFields():
        if field.name == "size":
            fields |= keywords(value)
        elif field.name == "wait":
            fields["wait"] = Until(**keywords(value))
        else:
            fields[field.name] = value.ToTimedelta() if isinstance(value, Duration) else value
    return fields


def encoded(data):
    return base64.b64encode(data).decode()


async def unary(client, method, fields):
    session_id = fields.pop("id", None)
    argv = fields.pop("command", ""), *fields.pop("args", ())
    data = fields.pop("text", "") or fields.pop("raw_bytes", b"")
    match method:
        case "Spawn":
            return await client.spawn(*argv, **fields)
        case "RunToEnd":
            done = await client.run_to_end(*argv, **fields)
            output = encoded(done.stdout), encoded(done.stderr)
            session = encoded(done.session.SerializeToString())
            return [done.exit_code, *output, done.dropped_bytes, done.timed_out, session]
        case "Write" | "Feed":
            return await getattr(client, method.lower())(session_id, data, **fields)
        case "Read":
            return await client.read(session_id, **fields)
        case "Wait":
            until = fields.pop("wait", None)
            return pb2.WaitResponse(result=await client.wait(session_id, until, **fields))
        case "WaitAny":
            positions = {target.id: target.position for target in fields.get("targets", ())}
            targets = positions if any(positions.values()) else list(positions)
            return pb2.WaitAnyResponse(result=await client.wait_any(targets, fields.get("wait")))
        case "Run":
            return pb2.RunResponse(result=await client.run(session_id, **fields))
        case "ListCommands":
            return pb2.ListCommandsResponse(commands=await client.list_commands(session_id))
        case "Resize":
            return pb2.ResizeResponse(session=await client.resize(session_id, **fields))
        case "CloseOwner":
            return await client.close_owner(**fields) or pb2.CloseOwnerResponse()
        case "GetServerInfo":
            return await client.server_info()
        case "Reload":
            return await client.reload()


async def stream(client, method, fields):
    if method == "TakeControl":
        async with client.take_control(fields["id"]) as control:
            # Giving up on `ended` must leave control as it is.
            with suppress(TimeoutError):
                await asyncio.wait_for(control.ended(), 0.001)
            yield pb2.TakeControlResponse(control_token=control.token, session=control.session)
            await control.ended()
    elif fields.pop("notices", False):
        async with aclosing(client.notices(**fields)) as notices:
            async for notice in notices:
                yield pb2.WatchResponse(exit=notice)
    else:
        async with aclosing(client.watch(fields.pop("id"), **fields)) as events:
            async for event in events:
                yield event


async def run(client, actions, call, method, request, **extras):
    def reply(**fields):
        print(json.dumps({"call": call, **fields}), flush=True)

    fields = keywords(MESSAGES[f"{method}Request"].FromString(base64.b64decode(request)))
    if "input" in extras:
        fields["input"] = base64.b64decode(extras["input"])
    if "maxOutputBytes" in extras:
        fields["max_output_bytes"] = extras["maxOutputBytes"]
    try:
        if method in ("Watch", "TakeControl"):
            async with aclosing(stream(client, method, fields)) as events:
                async for event in events:
                    reply(message=encoded(event.SerializeToString()))
                    if await actions.get() == "break":
                        break
            reply(done=True)
        elif method in ("RunToEnd", "Feed"):
            reply(value=await unary(client, method, fields))
        else:
            reply(message=encoded((await unary(client, method, fields)).SerializeToString()))
    except asyncio.CancelledError:
        reply(error={"code": grpc.StatusCode.CANCELLED.value[0], "aborted": True})
    except PtyrpcError as error:
        details = {"reason": error.reason, "message": error.message, "metadata": error.metadata}
        reply(error={"code": error.code.value[0], **details})


async def main():
    calls, options = {}, json.loads(sys.argv[1])
    async with asyncio.TaskGroup() as tasks, AsyncClient(**options) as client:
        while line := await asyncio.to_thread(sys.stdin.readline):
            order = json.loads(line)
            if "method" in order:
                actions = asyncio.Queue()
                calls[order["call"]] = tasks.create_task(run(client, actions, **order)), actions
            elif order["action"] == "abort":
                calls[order["call"]][0].cancel()
            else:
                calls[order["call"]][1].put_nowait(order["action"])


asyncio.run(main())
