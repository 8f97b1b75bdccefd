import sys

from events import repeated


class Counted(int):
    """Counts comparisons, so that the result does not depend on the machine's speed."""

    left = 500_000
    __hash__ = int.__hash__

    def __eq__(self, other: object) -> bool:
        Counted.left -= 1
        if Counted.left < 0:
            sys.exit("too many comparisons")
        return int.__eq__(self, other)


print(repeated([5, 2, 9, 2, 5, 5, 1]), repeated([]))
print(repeated([Counted(event) for event in [*range(5000), 4000, 7]]))
