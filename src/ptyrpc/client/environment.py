"""Choosing which of this process's environment variables a session should inherit."""

import os
import re
from collections.abc import Mapping
from typing import NamedTuple

from ptyrpc import limits

_SYSTEM = """
    PATH MANPATH LANG LANGUAGE LOCPATH LOCALE_ARCHIVE TZ TZDIR TMPDIR TMP TEMP
    SSH_AUTH_SOCK SSH_AGENT_PID DISPLAY WAYLAND_DISPLAY XAUTHORITY DBUS_SESSION_BUS_ADDRESS
"""
_CERTIFICATES = """
    SSL_CERT_FILE SSL_CERT_DIR CURL_CA_BUNDLE REQUESTS_CA_BUNDLE AWS_CA_BUNDLE NIX_SSL_CERT_FILE
    GIT_SSL_CAINFO GIT_SSL_CAPATH GRPC_DEFAULT_SSL_ROOTS_FILE_PATH HTTPLIB2_CA_CERTS DENO_CERT
    NODE_EXTRA_CA_CERTS NODE_USE_SYSTEM_CA
"""
_C = """
    CC CXX AR CFLAGS CXXFLAGS CPPFLAGS LDFLAGS CPATH LIBRARY_PATH LD_LIBRARY_PATH PKG_CONFIG_PATH
    CMAKE_PREFIX_PATH
"""
_PYTHON = """
    VIRTUAL_ENV VIRTUAL_ENV_PROMPT CONDARC PYTHONPATH PYTHONHOME PYTHONUSERBASE PYTHONNOUSERSITE
    PYTHONSAFEPATH PYTHONUTF8 PYTHONIOENCODING PYTHONUNBUFFERED PYTHONDONTWRITEBYTECODE
    PYTHONPYCACHEPREFIX PYTHONWARNINGS PYTHONHASHSEED
"""
_NODE = """
    NODE_PATH NODE_OPTIONS NODE_ENV NODE_USE_ENV_PROXY VOLTA_HOME BUN_INSTALL DENO_DIR DENO_INSTALL
"""
_GO = """
    GOROOT GOPATH GOBIN GOCACHE GOMODCACHE GOTMPDIR GOENV GOFLAGS GOTOOLCHAIN GOWORK GO111MODULE
    GOPROXY GONOPROXY GOPRIVATE GOSUMDB GONOSUMDB GOINSECURE GOOS GOARCH GOEXPERIMENT
"""
_RUST = "RUSTC RUSTC_WRAPPER RUSTFLAGS RUSTDOCFLAGS RUST_BACKTRACE"
_JAVA = """
    JAVA_HOME JDK_HOME CLASSPATH JAVA_OPTS JAVA_TOOL_OPTIONS JDK_JAVA_OPTIONS MAVEN_HOME M2_HOME
    MAVEN_OPTS GRADLE_HOME GRADLE_USER_HOME GRADLE_OPTS SDKMAN_DIR ANDROID_HOME
"""
_TOOLCHAIN_NAMES = frozenset(
    " ".join([_SYSTEM, _CERTIFICATES, _C, _PYTHON, _NODE, _GO, _RUST, _JAVA]).split()
)
# These tools read any of their settings from a variable with their prefix. That includes their
# credentials, so a name with such a prefix must also pass `_SECRET_NAME`.
_TOOLCHAIN_PREFIX = re.compile(
    r"(LC|XDG|PIP|PIPX|UV|POETRY|PYENV|CONDA|MAMBA|NPM_CONFIG|NVM|FNM|YARN|PNPM|COREPACK|CGO|CARGO"
    r"|RUSTUP|ASDF|MISE)_",
    re.IGNORECASE,
)
_SECRET_NAME = re.compile(
    r"TOKEN|SECRET|PASS|PWD|AUTH|CRED|KEY|COOKIE|LOGIN|USERNAME|HEADER|_(OTP|PAT|JWT)$",
    re.IGNORECASE,
)
# Matches a URL with a user's name or a token in it, and an option such as -Drepo.password=x. Java's
# passwords for its proxy and for its file of CAs belong to settings that are passed on.
_SECRET_VALUE = re.compile(
    r"://[^/\s]*@|://[^/\s]+/t/|(?<!proxy)(?<!truststore)(password|token|secret|key)=",
    re.IGNORECASE,
)
# A proxy is passed on even with a password in its URL, since nothing can be fetched without it.
_PROXY_NAME = re.compile(r"(npm_config_|yarn_)?(https?|ftp|all|no)_proxy", re.IGNORECASE)
# These describe this process or its terminal, and would be wrong in a session. The command line
# sets the two gRPC variables for its own use.
_NEVER_INHERITED = re.compile(
    r"PTYRPC_.*|TERM|LINES|COLUMNS|PWD|OLDPWD|_|GRPC_VERBOSITY|GRPC_ENABLE_FORK_SUPPORT"
)
_SURROGATE = re.compile("[\ud800-\udfff]")


class Selection(NamedTuple):
    """The variables to send, and the names of those that were wanted but cannot be sent."""

    variables: dict[str, str]
    unsendable: list[str]


def select_variables(environment: Mapping[str, str], *, everything: bool) -> Selection:
    """Choose the variables that toolchains need or, with `everything`, all of them.

    A variable cannot be sent if it is not UTF-8, or if it does not fit in a request. Room goes to
    the toolchains' variables first, and then to the shortest.
    """
    wanted = [
        (not needed, len(os.fsencode(name + value)), name, value)
        for name, value in environment.items()
        if name and not _NEVER_INHERITED.fullmatch(name)
        if (needed := is_toolchain_variable(name, value)) or everything
    ]
    selection, room = Selection({}, []), limits.INHERITED_BYTES
    for _, size, name, value in sorted(wanted):
        if name.endswith("PATH") and not is_utf8(value):
            # One bad directory should not make the command lose all the others.
            value = os.pathsep.join(filter(is_utf8, value.split(os.pathsep))) or value
        fits = size <= room and len(selection.variables) < limits.INHERITED_VARIABLES
        if fits and is_utf8(name + value):
            selection.variables[name] = value
            room -= size
        else:
            selection.unsendable.append(name)
    return selection


def is_toolchain_variable(name: str, value: str) -> bool:
    """Return whether compilers or package managers need this variable, and it holds no secret."""
    if _PROXY_NAME.fullmatch(name):
        return True
    if name in _TOOLCHAIN_NAMES or (
        _TOOLCHAIN_PREFIX.match(name) and not _SECRET_NAME.search(name)
    ):
        return value.startswith("/") or not _SECRET_VALUE.search(value)
    return False


def is_utf8(text: str) -> bool:
    """Return whether protobuf can carry `text`. Python decodes invalid bytes to surrogates."""
    return not _SURROGATE.search(text)
