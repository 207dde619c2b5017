"""The one kind of failure that the sandbox reports about itself."""


class SandboxError(Exception):
    """The sandbox could not do as asked. The message is meant for a person."""
