"""A certificate authority that lasts for one test."""

import datetime
import ipaddress

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


class Authority:
    def __init__(self, name="test authority"):
        self._key, self._name = ec.generate_private_key(ec.SECP256R1()), _name(name)
        self.pem = self._sign(self._key, self._name, x509.BasicConstraints(True, None))

    def issue(self, *names, common_name="test"):
        """A key and a certificate, as PEM, for some URIs, DNS names or 127.0.0.1."""
        key = ec.generate_private_key(ec.SECP256R1())
        alternatives = x509.SubjectAlternativeName([_alternative(name) for name in names])
        key_pem = key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )
        return key_pem, self._sign(key, _name(common_name), alternatives)

    def _sign(self, key, subject, extension):
        now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
        serial = x509.random_serial_number()
        builder = x509.CertificateBuilder(
            self._name, subject, key.public_key(), serial, now - day, now + day
        )
        certificate = builder.add_extension(extension, False).sign(self._key, hashes.SHA256())
        return certificate.public_bytes(serialization.Encoding.PEM)


def _name(common_name):
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, common_name)])


def _alternative(name):
    if name == "127.0.0.1":
        return x509.IPAddress(ipaddress.ip_address(name))
    return x509.UniformResourceIdentifier(name) if ":" in name else x509.DNSName(name)
