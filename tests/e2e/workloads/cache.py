"""A service whose cache grows by about 4 MB a second in remember(), beside short-lived garbage."""
import time

CACHE: dict[int, bytes] = {}


def render(number: int) -> int:
    return len([bytes(3000) for _ in range(3)]) + number


def remember(number: int) -> None:
    CACHE[number] = str(number).encode().ljust(8000)


def serve() -> None:
    for number in range(30000):
        render(number)
        remember(number)
        time.sleep(0.002)


serve()
