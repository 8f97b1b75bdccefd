from . import prices

COLUMNS = {"gross": "gross_price"}


def cell(column: str, net: int) -> int:
    return int(getattr(prices, COLUMNS[column])(net))


def total(nets: list[int]) -> int:
    return sum(prices.recalc(nets))
