"""The token that a client shows, and the authorities that it trusts."""

import os
import ssl
from pathlib import Path

import grpc

from ._errors import InvalidArgument

File = str | os.PathLike[str]


class Token:
    """Keeps a token out of reprs, and so out of logs and of tracebacks that show variables."""

    def __init__(self, text: str | None) -> None:
        self._text = None if text is None else text.lstrip("\ufeff").strip()
        if self._text is not None and not _is_word(self._text):
            raise InvalidArgument("the token is not one word of ASCII")

    @classmethod
    def from_environment(cls) -> "Token":
        """The one that the `streamgrid` command would show."""
        if file := os.environ.get("STREAMGRID_TOKEN_FILE"):
            return cls(_read(file, "the token").decode(errors="replace"))
        return cls(os.environ.get("STREAMGRID_TOKEN") or None)

    def metadata(self) -> tuple[tuple[str, str], ...]:
        return (("authorization", f"Bearer {self._text}"),) if self._text else ()


def trusting(ca: File | None) -> grpc.ChannelCredentials:
    """Trusts only the authorities in the PEM file `ca`, or else those of the system."""
    if ca is None:
        # Left to itself, gRPC trusts a list of its own, which lacks those that a site has added.
        system = ssl.create_default_context().get_ca_certs(binary_form=True)
        return grpc.ssl_channel_credentials(
            "".join(map(ssl.DER_cert_to_PEM_cert, system)).encode() or None
        )
    pem = _read(ca, "the certificate authorities").decode("ascii", errors="ignore")
    try:
        # gRPC would take a bad file for a node that is away, and wait.
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=pem)
    except (ssl.SSLError, ValueError):
        raise InvalidArgument(f"{os.fspath(ca)} holds no certificate in PEM") from None
    return grpc.ssl_channel_credentials(pem.encode())


def _is_word(text: str) -> bool:
    return bool(text) and all("!" <= character <= "~" for character in text)


def _read(file: File, what: str) -> bytes:
    try:
        return Path(file).read_bytes()
    except OSError as error:
        raise InvalidArgument(
            f"cannot read {what} in {os.fspath(file)}: {error.strerror}"
        ) from None
