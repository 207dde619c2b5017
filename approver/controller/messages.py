"""Text that we store in the cluster, and that others will print."""


def as_message(untrusted: str, limit: int) -> str:
    """One line of at most `limit` ASCII characters, with everything else spelt out."""
    escaped = untrusted.encode("unicode_escape").decode()
    return escaped if len(escaped) <= limit else f"{escaped[: limit - 3]}..."
