import re
from pathlib import Path

from burnwarden.config.watched_files import watch_path

_MAX_BYTES = 64 << 10
# An unexpanded template variable would be a guessable token.
_PLACEHOLDER = re.compile(r"\$(\{.+\}|\(\w+\)|[A-Z_]+)|\{\{.+\}\}")


class Secret:
    """Text that must not be printed by accident. Each key of this type also has a `*_file` form."""

    __slots__ = ("_text",)

    def __init__(self, text: str) -> None:
        self._text = text

    @classmethod
    def parse(cls, text: str) -> Secret:
        """Strip whitespace, such as the newline that `echo` and editors add, which is invalid in a header."""
        if not (text := text.strip()):
            raise ValueError("the secret is empty")
        if _PLACEHOLDER.fullmatch(text):
            raise ValueError(
                "variables are not expanded here; use the `_file` form, or a BURNWARDEN_ variable"
            )
        return cls(text)

    @classmethod
    def read(cls, path: Path) -> Secret:
        # Errors omit `path`, because it could be a secret that was put under the `_file` key by mistake.
        watch_path(path)
        try:
            with path.open("rb") as file:
                data = file.read(_MAX_BYTES + 1)
            if len(data) > _MAX_BYTES:
                raise ValueError(f"the file is larger than {_MAX_BYTES >> 10} KiB")
            return cls.parse(data.decode("utf-8-sig"))
        except OSError as error:
            raise ValueError(f"cannot read the file: {error.strerror}") from None
        except UnicodeDecodeError:
            raise ValueError("the file is not UTF-8 text") from None

    def get_value(self) -> str:
        return self._text

    def __eq__(self, other: object) -> bool:
        """For comparing configurations. It is not constant-time, so it must not authenticate."""
        return isinstance(other, Secret) and self._text == other._text

    def __hash__(self) -> int:
        return hash(self._text)

    def __repr__(self) -> str:
        return "<secret>"
