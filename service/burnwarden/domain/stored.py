"""The base of the structs that are stored as JSON."""

from msgspec import Struct


class StoredStruct(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    pass
