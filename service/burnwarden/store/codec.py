"""Encodes and decodes every stored JSON document.

A document starts with the key `$format`, and one without that key has format 1. A document in an older
format passes through the functions in `upgrades.py`. One in a newer format, or with an unknown key, raises
`UndecodableError`, so that it is never rewritten with data missing. `schemas/` records each format's keys.
"""

from typing import Any

import msgspec

from burnwarden.store.upgrades import CURRENT_FORMAT, UPGRADES

FORMAT_KEY = "$format"
_HEADER = f'{{"{FORMAT_KEY}":{CURRENT_FORMAT}'.encode()
_PREFIX = _HEADER + b","
_encode_json = msgspec.json.Encoder().encode
_decode_object = msgspec.json.Decoder(dict[str, Any]).decode
CODECS: dict[str, Codec[Any]] = {}  # by name; each codec adds itself


class UndecodableError(Exception):
    """A stored document does not match the schema of its format."""


class NewerFormatError(UndecodableError):
    """A stored document was written by a newer release."""


class Codec[T]:
    """`name` identifies the document type in `upgrades.py` and in `schemas/`."""

    def __init__(self, name: str, document_type: type[T]) -> None:
        self.name = name
        self.document_type = document_type
        self._decode_current = msgspec.json.Decoder(document_type).decode
        CODECS[name] = self

    def encode(self, document: T) -> bytes:
        # The header is spliced in as bytes, so that the domain types need no format field.
        members = _encode_json(document)[1:]
        return (_HEADER if members == b"}" else _PREFIX) + members

    def decode(self, data: bytes) -> T:
        try:
            if data.startswith(_PREFIX):
                return self._decode_current(b"{" + data[len(_PREFIX) :])
            return self._decode_current(_encode_json(self._upgrade_document(_decode_object(data))))
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise UndecodableError(f"invalid {self.name} document: {error}") from error

    def _upgrade_document(self, document: dict[str, Any]) -> dict[str, Any]:
        stored_format = document.pop(FORMAT_KEY, 1)
        if type(stored_format) is not int or stored_format < 1:
            raise UndecodableError(f"invalid {self.name} document: {FORMAT_KEY} is not a positive integer")
        if stored_format > CURRENT_FORMAT:
            raise NewerFormatError(
                f"the {self.name} document has format {stored_format}, "
                f"and this release reads formats up to {CURRENT_FORMAT}"
            )
        for upgrade in UPGRADES.get(self.name, ()):
            if upgrade.from_format >= stored_format:
                try:
                    upgrade.apply(document)
                except (LookupError, TypeError, ValueError, AttributeError) as error:
                    raise UndecodableError(
                        f"invalid {self.name} document: "
                        f"the upgrade from format {upgrade.from_format} raised {error!r}"
                    ) from error
        return document
