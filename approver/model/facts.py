"""A fact is Known, Absent (the object does not exist) or Unknown (it could not be read)."""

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
    """A fact that was fetched, and when, on the monotonic clock."""

    fact: Fact[T_co]
    began: float
    answered: float


class Now(Struct, frozen=True):
    server: float  # For timestamps in objects, since the local wall clock may be wrong.
    monotonic: float  # For durations that this process measures.
    # `server` comes from the Date header, which may be fast. This is how much at most.
    uncertainty: float = 0.0

    @property
    def earliest(self) -> float:
        return self.server - self.uncertainty
