def calc(net: int, tax_percent: int = 20) -> int:
    return net + net * tax_percent // 100


def recalc(nets: list[int]) -> list[int]:
    return [calc(net) for net in nets]
