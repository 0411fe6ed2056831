"""Text that only happens to hold a dot is not taken for the id of another node's session."""

from ptyrpc.v1.permission_service_pb2 import DECISION_ONCE
from tests.harness import refused


def test_case_60_a_malformed_id_is_invalid_and_names_no_node(api):
    malformed = ("../pty_00000000", "build.log", "pty_00000000./x", "pty_00000000.a b")
    for text in (*malformed, f"pty_00000000.{'n' * 64}"):
        for call, fields in ((api.Read, {}), (api.AnswerAsk, {"decision": DECISION_ONCE})):
            with refused("INVALID_FIELD", "is not an id"):
                call(id=text, **fields)
