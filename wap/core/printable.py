def printable(text: str) -> str:
    """Control characters in users' text must not steer a terminal or forge a line."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
