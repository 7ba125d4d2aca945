"""Which certificates are trusted, and what is wrong with one that is not."""

import ssl
import sys
from contextlib import suppress
from functools import cache
from os import PathLike

from gateway import environment
from gateway.model.errors import BadCertificate, Error

_UNKNOWN_AUTHORITY = "is signed by an unknown authority"
_WRONG_HOST = "is for another host"
_SELF_SIGNED = "is self-signed"
_CAUSES = {
    2: _UNKNOWN_AUTHORITY,
    9: "is not valid yet",
    10: "has expired",
    18: _SELF_SIGNED,
    19: _UNKNOWN_AUTHORITY,
    20: _UNKNOWN_AUTHORITY,
    21: _UNKNOWN_AUTHORITY,
    62: _WRONG_HOST,
    64: _WRONG_HOST,
    -67602: _WRONG_HOST,
    -67818: "has expired",
    -67843: _UNKNOWN_AUTHORITY,
}
"""By OpenSSL's X509_V_ERR number, or macOS's errSec number."""
_LONGEST_DESCRIPTION = 400


class _Handshake(ssl.SSLObject):
    """Keeps a refused certificate on the error, so that a message can name it."""

    def do_handshake(self) -> None:
        try:
            super().do_handshake()
        except ssl.SSLCertVerificationError as error:
            with suppress(AttributeError, TypeError, IndexError):  # The method is public from Python 3.13.
                vars(error)["pem"] = vars(self)["_sslobj"].get_unverified_chain()[0].public_bytes()
            raise


def _new_context() -> ssl.SSLContext:
    context = ssl.create_default_context()
    context.sslobject_class = _Handshake
    return context


def keychain_context() -> ssl.SSLContext:
    """The system verifies each certificate itself."""
    import truststore

    return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def system_context() -> ssl.SSLContext:
    """Python reads the authorities of Linux and Windows by itself, but not those in macOS's keychain."""
    return (
        keychain_context()
        if sys.platform == "darwin" and not environment.names_authorities()
        else _new_context()
    )


system_trust = cache(system_context)


def trusting(ca_file: str | PathLike[str]) -> ssl.SSLContext:
    """OpenSSL's authorities and those of a PEM file. Raises Error.

    Not through macOS, which would refuse a private certificate that is valid for over 825 days.
    """
    context = _new_context()
    # As from Python 3.13, the file may hold the server's own certificate or an intermediate one.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    try:
        context.load_verify_locations(ca_file)
    except OSError as error:
        cause = "it holds no certificate in PEM form" if isinstance(error, ssl.SSLError) else error.strerror
        raise Error(f"cannot read the certificate {ca_file}: {cause}") from None
    return context


def bad_certificate(error: ssl.SSLCertVerificationError, host: str) -> BadCertificate:
    cause = _CAUSES.get(error.verify_code) or f"could not be verified ({error.verify_message})"
    return BadCertificate(
        f"its TLS certificate {cause}",
        detail=f"the TLS certificate of {host} {cause}{_describe(vars(error).get('pem', ''))}",
        needs_ca_file=cause in (_SELF_SIGNED, _UNKNOWN_AUTHORITY),
    )


def _describe(pem: str) -> str:
    from cryptography import x509

    with suppress(ValueError, x509.InvalidVersion, x509.DuplicateExtension, x509.UnsupportedGeneralNameType):
        certificate = x509.load_pem_x509_certificate(pem.encode())
        names = [
            str(name.value)
            for extension in certificate.extensions
            if isinstance(extension.value, x509.SubjectAlternativeName)
            for name in extension.value
        ]
        text = (
            f"issued to {', '.join(names[:5]) or certificate.subject.rfc4514_string()} "
            f"by {certificate.issuer.rfc4514_string()}, valid from "
            f"{certificate.not_valid_before_utc:%Y-%m-%d} to {certificate.not_valid_after_utc:%Y-%m-%d}"
        )
        return f" ({''.join(filter(str.isprintable, text))[:_LONGEST_DESCRIPTION]})"
    return ""
