"""Makes text safe to print."""


def printable(text: str) -> str:
    """Escapes control characters, so that a user's text cannot steer a terminal or forge a line."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
