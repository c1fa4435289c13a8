"""Sanitizes alert text before it is written to a cluster, whose tools print it on terminals."""


def format_printable_line(text: str, max_length: int) -> str:
    """Replaces each run of control characters and whitespace with one space."""
    printable = "".join(character if character.isprintable() else " " for character in text[:max_length])
    return " ".join(printable.split())
