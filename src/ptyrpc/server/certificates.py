"""The server's TLS files, read again whenever they change."""

import logging
import ssl
from typing import NamedTuple

from ptyrpc.config.schema import TlsTable
from ptyrpc.errors import StartupError

log = logging.getLogger(__name__)


class Pems(NamedTuple):
    """The contents of the TLS files."""

    key: bytes
    cert: bytes
    client_ca: bytes | None


class Certificates:
    def __init__(self, files: TlsTable) -> None:
        self._files = files
        self.current = self._read()
        self._check()
        self._last_problem = ""

    def refresh(self) -> None:
        """Use the files if they have changed and are valid.

        During a rotation the new key may be there before the new certificate. The old pair then
        stays in use.
        """
        try:
            if (pems := self._read()) == self.current:
                return
            self._check()
        except StartupError as error:
            if str(error) != self._last_problem:
                log.warning("keeping the old certificate", extra={"error": str(error)})
            self._last_problem = str(error)
            return
        log.info("certificates reloaded")
        self.current, self._last_problem = pems, ""

    def _read(self) -> Pems:
        files = self._files
        try:
            client_ca = files.client_ca.read_bytes() if files.client_ca else None
            return Pems(files.key.read_bytes(), files.cert.read_bytes(), client_ca)
        except OSError as error:
            raise StartupError(f"tls: cannot read {error.filename}: {error.strerror}") from None

    def _check(self) -> None:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            context.load_cert_chain(self._files.cert, self._files.key, password="")
        except OSError as error:
            raise StartupError(
                f"tls.cert and tls.key are not a PEM certificate and its unencrypted key: {error}"
            ) from None
        try:
            if self._files.client_ca:
                context.load_verify_locations(self._files.client_ca)
        except OSError as error:
            raise StartupError(f"tls.client_ca holds no PEM certificate: {error}") from None
