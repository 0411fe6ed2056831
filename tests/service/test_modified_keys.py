"""Keys with modifiers, under xterm's modifyOtherKeys."""

import pytest

from tests.access.configs import permissions
from tests.harness import refused
from tests.service.test_write import dumped, hex_dump

# Each key, and what it sends normally and at levels 1 and 2. None means no change from the left.
KEYS = {
    "S-Enter": ("\r", "\x1b[27;2;13~", None),
    "C-Enter": ("\r", "\x1b[27;5;13~", None),
    "C-Tab": ("\t", "\x1b[27;5;9~", None),
    "C-S-Tab": ("\t", "\x1b[27;6;9~", None),
    "M-Enter": ("\x1b\r", None, "\x1b[27;3;13~"),
    "^C": ("\x03", None, "\x1b[27;5;99~"),
    "C-S-a": ("\x01", None, "\x1b[27;6;65~"),
    "M-x": ("\x1bx", None, "\x1b[27;3;120~"),
    "M-X": ("\x1bX", None, "\x1b[27;4;88~"),
    "S-Space": (" ", None, "\x1b[27;2;32~"),
    "C-BSpace": ("\b", None, None),
    "S-Tab": ("\x1b[Z", None, None),
    "C-Up": ("\x1b[1;5A", None, None),
    "Enter": ("\r", None, None),
    "Q": ("Q", None, None),
}


@pytest.mark.parametrize(
    ("setting", "level"),
    [
        ("", 0),
        (r"\033[>4;1m", 1),
        (r"\033[>4;2m", 2),
        (r"\033[>4;2m\033[>4;m", 0),
        (r"\033[>4;1m\033[>4;0m", 0),
        (r"\033[>4;2m\033c", 0),
    ],
)
def test_keys_follow_the_level_that_the_program_has_set(api, setting, level):
    typed = "".join([*filter(None, forms[: level + 1])][-1] for forms in KEYS.values()).encode()
    session_id = hex_dump(api, len(typed), f"printf '{setting}\\n'; ")
    assert api.Write(id=session_id, keys=KEYS).bytes_written == len(typed)
    assert dumped(api, session_id) == typed


def test_a_modified_key_and_a_cursor_key_each_follow_their_own_mode(api):
    typed = b"\x1bOA\x1b[27;2;13~"
    setting = r"printf '\033[?1h\033[>4'; sleep .1; printf ';1m\n'; "
    session_id = hex_dump(api, len(typed), setting)
    api.Write(id=session_id, keys=["Up", "S-Enter"])
    assert dumped(api, session_id) == typed


def test_rules_see_a_modified_enter_as_the_end_of_a_line(serve):
    api = serve(permissions("allow * *", "deny input rm *")).api()
    session_id = api.prompt("sh", "-c", r"printf '\033[>4;2m'; cat")
    api.Write(id=session_id, text="harmless", keys=["S-Enter"])
    with refused("BLOCKED"):
        api.Write(id=session_id, text="rm x", keys=["C-Enter"])
