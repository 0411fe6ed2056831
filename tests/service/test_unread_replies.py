"""A client that does not read its replies holds only so much, and delays only its own principal."""

import grpc

from ptyrpc.addresses import grpc_target
from ptyrpc.v1.pty_service_pb2 import ReadRequest
from tests.access.configs import principal
from tests.harness import eventually

PAGE = "yes $(printf %01000d 0) | head -1000"


def test_large_replies_wait_for_room_and_all_arrive(serve):
    server = serve(principal("slow") + principal("other"))
    slow, other = server.api(token="slow"), server.api(token="other")
    theirs, others = (api.run(PAGE).session.id for api in (slow, other))
    request = ReadRequest(id=theirs, limit=1000).SerializeToString()

    def large_read_waits():
        reading = slow.Read.future(id=theirs, limit=1000, deadline=1)
        return reading.code() == grpc.StatusCode.DEADLINE_EXCEEDED

    # Called as a stream, a method's reply is not read until it is asked for.
    options = [("grpc.use_local_subchannel_pool", 1), ("grpc.http2.bdp_probe", 0)]
    with grpc.insecure_channel(grpc_target(server.address), options) as channel:
        read = channel.unary_stream("/ptyrpc.v1.PtyService/Read")
        metadata = [("authorization", "Bearer slow")]
        unread = [read(request, metadata=metadata) for _ in range(50)]
        eventually(large_read_waits, timeout=60)
        assert len(slow.lines(theirs, limit=10)) == 10
        assert len(other.lines(others, limit=1000)) == 1000

        # Half of the calls are given up, and the rest are read at last.
        waiting = slow.Read.future(id=theirs, limit=1000)
        for call in unread[:25]:
            call.cancel()
        assert all(len(next(call)) > 1_000_000 for call in unread[25:])
        assert len(waiting.result().lines) == 1000
