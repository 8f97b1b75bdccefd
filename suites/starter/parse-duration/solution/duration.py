import re


def seconds(text: str) -> int:
    """The seconds in a duration such as "1h30m" or "45s".

    The units are d, h, m and s. Each follows a whole number, appears at most once, and comes in that order.
    Anything else, the empty string included, raises ValueError.
    """
    found = re.fullmatch(r"(?:(\d+)d)?(?:(\d+)h)?(?:(\d+)m)?(?:(\d+)s)?", text)
    if not text or not found:
        raise ValueError(f"not a duration: {text!r}")
    return sum(int(count or 0) * unit for count, unit in zip(found.groups(), (86400, 3600, 60, 1), strict=True))
