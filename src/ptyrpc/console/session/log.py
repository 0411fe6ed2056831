"""Reading a range of a session's raw output."""

from contextlib import aclosing

from ptyrpc.client import AsyncClient


async def read_range(client: AsyncClient, session_id: str, start: int, end: int) -> bytes:
    """Return the output from `start` to `end`, or as much of its end as is still kept."""
    data = bytearray()
    if start < end:
        async with aclosing(client.watch(session_id, position=start)) as events:
            async for event in events:
                output = event.output
                if event.HasField("gap"):
                    data.clear()
                data += output.data[: max(end - output.position, 0)]
                if max(output.position + len(output.data), event.gap.end) >= end:
                    break
    return bytes(data)


def from_clean_start(data: bytes) -> bytes:
    """Drop what may be the rest of a character or a sequence, from output that was cut anywhere."""
    starts = [at for at in (data.find(b"\n") + 1 or -1, data.find(b"\x1b")) if at >= 0]
    return data[min(starts, default=0) :]
