"""What we know: that something is so, that it is not there, or that we cannot tell."""

from typing import Generic, TypeAlias, TypeVar

from msgspec import Struct

T_co = TypeVar("T_co", covariant=True)


class Known(Struct, Generic[T_co], frozen=True):
    value: T_co


class Absent(Struct, frozen=True):
    why: str = ""


class Unknown(Struct, frozen=True):
    """Never passes a check."""

    why: str


Fact: TypeAlias = Known[T_co] | Absent | Unknown


class Observation(Struct, Generic[T_co], frozen=True):
    """A fact that we went and looked at, and when, on the monotonic clock."""

    fact: Fact[T_co]
    began: float
    answered: float


class Now(Struct, frozen=True):
    server: float  # For timestamps in objects: our own wall clock may be wrong.
    monotonic: float  # For periods that we measure ourselves.
    # `server` comes from the Date header, which may be fast. This is how much at most.
    uncertainty: float = 0.0

    @property
    def earliest(self) -> float:
        return self.server - self.uncertainty
