"""A cluster's secrets: a TLS certificate from an authority of its own, and passwords."""

import ipaddress
import secrets
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from recourse_core.errors import InputError
from recourse_flows.infra.local_server import new_password
from recourse_flows.infra.settings import LOOPBACK

# The longest life that Apple's systems accept in a certificate from a private authority.
VALID_DAYS = 825


def make_keys(folder: Path, hosts: Iterable[str] = ()) -> None:
    """Fills `folder`, for its owner only. `hosts` are the names that the Prefect server is reached by.

    The authority's own key is thrown away, so nobody can ever sign a second certificate that the cluster trusts.
    """
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty, and keys are never overwritten")
    authority = ec.generate_private_key(ec.SECP256R1())
    key = ec.generate_private_key(ec.SECP256R1())
    names = x509.SubjectAlternativeName([_host(host) for host in dict.fromkeys(["localhost", LOOPBACK, *hosts])])
    pem = serialization.Encoding.PEM
    files = {
        "ca.pem": _certificate(authority, authority, None).public_bytes(pem),
        "cert.pem": _certificate(key, authority, names).public_bytes(pem),
        "key.pem": key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()),
        "password": new_password().encode(),
        "database-password": secrets.token_urlsafe(24).encode(),
    }
    folder.mkdir(0o700, parents=True, exist_ok=True)
    for name, data in files.items():
        (folder / name).touch(0o600)
        (folder / name).write_bytes(data)


def _host(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _certificate(
    key: ec.EllipticCurvePrivateKey, authority: ec.EllipticCurvePrivateKey, names: x509.SubjectAlternativeName | None
) -> x509.Certificate:
    """The certificate for `names`, or without them the authority's own."""
    issuer = x509.Name.from_rfc4514_string("CN=recourse authority")
    now = datetime.now(UTC)
    signs = names is None
    builder = (
        x509.CertificateBuilder()
        .subject_name(issuer if signs else x509.Name.from_rfc4514_string("CN=recourse cluster"))
        .issuer_name(issuer)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(hours=1))  # hosts' clocks differ
        .not_valid_after(now + timedelta(days=VALID_DAYS))
        .add_extension(x509.BasicConstraints(ca=signs, path_length=None), critical=True)
        .add_extension(x509.KeyUsage(True, False, False, False, False, signs, signs, False, False), critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(authority.public_key()), critical=False)
    )
    return (builder if names is None else builder.add_extension(names, critical=False)).sign(authority, hashes.SHA256())
