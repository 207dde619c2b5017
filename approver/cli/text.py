"""Text from a CSR, a Machine or a user stays text."""


def printable(untrusted: str) -> str:
    """Spells out escape codes, line breaks and direction marks instead of obeying them."""
    if untrusted.isprintable():
        return untrusted
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in untrusted)
