"""A certificate authority that lasts for one test."""

import ipaddress
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat


def _name(common_name):
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, common_name)])


def _alternative_name(name):
    if name[0].isdigit():
        return x509.IPAddress(ipaddress.ip_address(name))
    return x509.UniformResourceIdentifier(name) if ":" in name else x509.DNSName(name)


class Authority:
    def __init__(self):
        self._key = ec.generate_private_key(ec.SECP256R1())
        self.pem = self._sign("test CA", self._key, x509.BasicConstraints(True, None))

    def issue(self, name, subject="test"):
        """A key and its certificate, in PEM, for a URI, a DNS name or an IP address."""
        key = ec.generate_private_key(ec.SECP256R1())
        return (
            key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()),
            self._sign(subject, key, x509.SubjectAlternativeName([_alternative_name(name)])),
        )

    def _sign(self, subject, key, extension):
        now, day = datetime.now(UTC), timedelta(days=1)
        builder = x509.CertificateBuilder(
            issuer_name=_name("test CA"),
            subject_name=_name(subject),
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=now - day,
            not_valid_after=now + day,
        )
        certificate = builder.add_extension(extension, critical=False).sign(self._key, SHA256())
        return certificate.public_bytes(Encoding.PEM)
