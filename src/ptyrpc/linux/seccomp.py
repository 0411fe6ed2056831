"""Seccomp filters, which refuse system calls or hand them to another process to answer."""

import ctypes
import errno
import fcntl
import struct
from collections.abc import Iterable
from typing import NamedTuple

from ptyrpc.linux.syscalls import MACHINE, number_of, syscall

ALLOW, NOTIFY = 0x7FFF0000, 0x7FC00000
NEW_LISTENER = 8

_KILL_PROCESS, _ERRNO = 0x80000000, 0x50000
_AUDIT_ARCH = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
# The x32 ABI has the architecture of x86_64, and call numbers from here up.
_X32_CALLS = 0x40000000
_SET_MODE_FILTER, _SPEC_ALLOW, _WAIT_KILLABLE = 1, 4, 32

# The filter reads a `struct seccomp_data`, and is made of `struct sock_filter` instructions.
_NUMBER, _ARCH, _ARGUMENTS = 0, 4, 16
_LOAD, _AND, _JUMP_IF_EQUAL, _JUMP_IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_INSTRUCTION = struct.Struct("HBBI")
_ALL_BITS = 0xFFFFFFFF

_CONTINUE = 1
_NOTIFICATION = struct.Struct("QIIiIQ6Q")
_RECEIVE, _SEND, _IS_VALID, _ADD_DESCRIPTOR = 0xC0502100, 0xC0182101, 0x80082102, 0x40182103


def fail(error: int) -> int:
    """Return the action that makes a call fail with this errno."""
    return _ERRNO | error


class Argument(NamedTuple):
    """A test of 32 bits of an argument. The kernel ignores the upper half of an `int`."""

    position: int
    value: int
    mask: int = _ALL_BITS
    upper_half: bool = False


class Rule(NamedTuple):
    """What to do with some calls if all the tests hold. The first rule that matches decides."""

    # The calls' names, with spaces between them.
    calls: str
    action: int
    tests: tuple[Argument, ...] = ()


def compile_filter(rules: Iterable[Rule], machine: str = MACHINE) -> bytes:
    """Return a filter that allows what no rule matches.

    It kills a process that uses another ABI, such as i386, whose calls have other numbers.
    """
    blocks: dict[int, list[bytes]] = {}
    for rule in rules:
        instructions = _compile_rule(rule)
        for name in rule.calls.split():
            if (number := number_of(name, machine)) is not None:
                blocks.setdefault(number, []).extend(instructions)
    program = [
        _instruction(_LOAD, _ARCH),
        _instruction(_JUMP_IF_EQUAL, _AUDIT_ARCH[machine], if_true=1),
        _instruction(_RETURN, _KILL_PROCESS),
        _instruction(_LOAD, _NUMBER),
        # A tracer skips a call by changing its number to -1.
        _instruction(_JUMP_IF_EQUAL, _ALL_BITS, if_true=2),
        _instruction(_JUMP_IF_AT_LEAST, _X32_CALLS, if_false=1),
        _instruction(_RETURN, _KILL_PROCESS),
    ]
    allow = _instruction(_RETURN, ALLOW)
    for number, block in blocks.items():
        program += [_instruction(_JUMP_IF_EQUAL, number, if_false=len(block) + 1), *block, allow]
    return b"".join([*program, allow])


def _compile_rule(rule: Rule) -> list[bytes]:
    """Build from the end, so that a test which fails can jump over all that follows it."""
    instructions = [_instruction(_RETURN, rule.action)]
    for test in reversed(rule.tests):
        instructions[:0] = [
            _instruction(_LOAD, _ARGUMENTS + 8 * test.position + 4 * test.upper_half),
            *([_instruction(_AND, test.mask)] if test.mask != _ALL_BITS else []),
            _instruction(_JUMP_IF_EQUAL, test.value, if_false=len(instructions)),
        ]
    return instructions


def _instruction(code: int, operand: int, if_true: int = 0, if_false: int = 0) -> bytes:
    return _INSTRUCTION.pack(code, if_true, if_false, operand)


def install_filter(program: bytes, *, listener: bool = False) -> int:
    """Filter this process's calls for good. With `listener`, return the descriptor for NOTIFY."""
    buffer = ctypes.create_string_buffer(program)
    header = struct.pack("HP", len(program) // _INSTRUCTION.size, ctypes.addressof(buffer))
    # Without SPEC_ALLOW, kernels before 5.16 slow the process down with a Spectre mitigation.
    flags = _SPEC_ALLOW | (NEW_LISTENER if listener else 0)
    if listener:
        # From Linux 5.19, a signal need not interrupt a call that the listener has begun to make.
        try:
            return syscall("seccomp", _SET_MODE_FILTER, flags | _WAIT_KILLABLE, header)
        except OSError as error:
            if error.errno != errno.EINVAL:
                raise
    return syscall("seccomp", _SET_MODE_FILTER, flags, header)


class PendingCall:
    """A call that a filter has handed over. Each method raises OSError if its caller has gone."""

    def __init__(self, listener: int) -> None:
        """Take the next call from a listener. This blocks unless the listener is readable."""
        self._listener = listener
        notification = fcntl.ioctl(listener, _RECEIVE, bytes(_NOTIFICATION.size))
        self._id, self.thread, _, self.number, _, _, *arguments = _NOTIFICATION.unpack(notification)
        self.arguments: list[int] = arguments

    def confirm(self) -> None:
        """Check that the thread still waits, and so that its id has not passed to another."""
        fcntl.ioctl(self._listener, _IS_VALID, struct.pack("Q", self._id))

    def give(self, descriptor: int, flags: int) -> int:
        """Copy a descriptor into the calling process, and return its number there."""
        request = bytearray(struct.pack("QIIII", self._id, 0, descriptor, 0, flags))
        return int(fcntl.ioctl(self._listener, _ADD_DESCRIPTOR, request))

    def answer(self, result: int = 0, error: int = 0) -> None:
        fcntl.ioctl(self._listener, _SEND, struct.pack("QqiI", self._id, result, -error, 0))

    def let_run(self) -> None:
        """Have the kernel make the call after all. Its arguments may have changed by then."""
        fcntl.ioctl(self._listener, _SEND, struct.pack("QqiI", self._id, 0, 0, _CONTINUE))
