"""Limit the bytes that concurrent requests keep in memory.

Reservations are grouped into size classes, each with its own capacity, so that many large requests cannot
exclude a small one. A reservation can grow as long as the other reservations of its class fit that capacity.
The largest request therefore has the same chance as any other, the last of several competing requests always
finishes, and a class uses at most its capacity plus one reservation.
"""

from bisect import bisect_left
from collections.abc import Sequence

from burnwarden.domain.errors import UnavailableError

KIB, MIB = 1 << 10, 1 << 20


class MemoryLimiter:
    def __init__(self, error_message: str, *, size_limits: Sequence[int], capacities: Sequence[int]) -> None:
        """Both are in bytes. `capacities` has one more entry than `size_limits`, for larger reservations."""
        self.error_message = error_message
        self.size_limits = size_limits
        self.capacities = capacities
        self.used_bytes = [0] * len(capacities)


class Reservation:
    """One request's memory. It starts empty, and raises UnavailableError whenever its size class is full."""

    __slots__ = ("_class_index", "_limiter", "size")

    def __init__(self, limiter: MemoryLimiter, expected_bytes: int = 0) -> None:
        self._limiter = limiter
        self._class_index = index = bisect_left(limiter.size_limits, expected_bytes)
        self.size = 0
        if limiter.used_bytes[index] > limiter.capacities[index]:
            raise UnavailableError(limiter.error_message)

    def reserve_bytes(self, size: int) -> None:
        limiter, used_bytes = self._limiter, self._limiter.used_bytes
        index = bisect_left(limiter.size_limits, self.size + size, self._class_index)
        if index != self._class_index:
            used_bytes[self._class_index] -= self.size
            used_bytes[index] += self.size
            self._class_index = index
        if used_bytes[index] - self.size > limiter.capacities[index]:
            raise UnavailableError(limiter.error_message)
        used_bytes[index] += size
        self.size += size

    def release_bytes(self, size: int) -> None:
        self._limiter.used_bytes[self._class_index] -= size
        self.size -= size
