from collections import Counter


def repeated(ids: list[int]) -> list[int]:
    return [event for event, count in Counter(ids).items() if count > 1]
