"""Makes text safe to store in the cluster, where other programs will print it."""


def as_message(untrusted: str, limit: int) -> str:
    """One line of at most `limit` ASCII characters, with every other character escaped."""
    escaped = untrusted.encode("unicode_escape").decode()
    return escaped if len(escaped) <= limit else f"{escaped[: limit - 3]}..."
