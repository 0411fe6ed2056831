import pytest
from hypothesis import given, settings

from ptyrpc.output.text.clean import LineCleaner, clean
from ptyrpc.output.text.line_editor import CONTROL
from tests.output.logs import piece_sizes, raw_output, split, widths


@pytest.mark.parametrize(
    ("raw", "text"),
    [
        (b"\x1b[1;31mred\x1b[0m\r\n", "red\n"),
        (b"\x1b[38:2::1:2:3mx\x1b[?2004h\x1b(B\x1b=\x1b7", "x"),
        (b"\x1b]0;a title\x07x\x1b]8;;http://a\x1b\\link\x1b]8;;\x1b\\", "xlink"),
        (b"\x1b]0;never ended\nnext", "\nnext"),
        (b"10%\r50%\r100%\r\n", "100%\n"),
        (b"abcdef\rXY", "XYcdef"),
        (b"abcdef\rXY\x1b[K", "XY"),
        (b"abcdef\x1b[3D\x1b[1K", "    ef"),
        (b"abc\x1b[2Kd", "   d"),
        (b"abc\b\bX", "aXc"),
        (b"\b\bx", "x"),
        (b"abc\x1b[2GX\x1b[3CY\x1b[99DZ", "ZXc  Y"),
        (b"a\x1b[0Cb\x1b[0Gc", "c b"),
        (b"a\tb\x00\x07\x7f\xc2\x9bc", "a\tbc"),
        (b"a\tb\rxyz", "xyz     b"),
        ("漢字\rab".encode(), "ab字"),
        ("漢字\b\bx".encode(), "漢x "),
        ("e\u0301abc\rXXXX".encode(), "XXXX"),
        (b"\xe2\x82\xac\xff\xe2\x82", "€\ufffd\ufffd"),
        (b"a\x1b[999999999Cb", "a" + " " * 1000 + "b"),
    ],
)
def test_text_reads_as_a_person_would_see_it(raw, text):
    assert clean(raw) == text


@given(raw_output, piece_sizes, widths)
@settings(max_examples=1500)
def test_a_line_is_the_same_however_its_bytes_are_split(raw, sizes, columns):
    line = raw.replace(b"\n", b"")
    for cuts in (sizes, [1]):
        cleaner = LineCleaner(columns)
        for piece in split(line, cuts):
            cleaner.feed(piece)
        cleaner.finish()
        assert cleaner.text() == clean(line, columns)


@given(raw_output, widths)
def test_lines_are_independent_and_hold_no_control(raw, columns):
    text = clean(raw, columns)
    assert text.split("\n") == [clean(line, columns) for line in raw.split(b"\n")]
    assert not CONTROL.search(text)


def test_a_string_that_never_ends_is_held_back_but_not_held():
    cleaner = LineCleaner()
    cleaner.feed(b"seen\x1b]52;")
    for _ in range(100):
        cleaner.feed(b"x" * 10_000)
    assert (cleaner.text(), cleaner.unsettled_bytes) == ("seen", 1_000_005)
    cleaner.feed(b"\x07 again")
    assert (cleaner.text(), cleaner.unsettled_bytes) == ("seen again", 0)
