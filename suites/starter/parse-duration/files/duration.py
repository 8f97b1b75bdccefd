def seconds(text: str) -> int:
    """The seconds in a duration such as "1h30m" or "45s".

    The units are d, h, m and s. Each follows a whole number, appears at most once, and comes in that order.
    Anything else, the empty string included, raises ValueError.
    """
    raise NotImplementedError
