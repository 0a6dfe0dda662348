"""Users' text in a picture."""


def literal(text: object) -> str:
    """The string that Matplotlib shows as `text`, with no mathematics, even in a legend."""
    escaped = str(text).replace("$", r"\$")
    # Legends drop a label that starts with an underscore, but not one behind a zero-width space.
    return f"\u200b{escaped}" if escaped.startswith("_") else escaped
