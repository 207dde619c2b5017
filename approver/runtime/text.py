"""Makes text from a CSR, a Machine or a user safe to print."""


def printable(untrusted: str) -> str:
    """Escapes terminal control codes, line breaks and direction marks."""
    if untrusted.isprintable():
        return untrusted
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in untrusted)
