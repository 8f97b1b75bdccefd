def gross_price(net: int, tax_percent: int = 20) -> int:
    return net + net * tax_percent // 100


def recalc(nets: list[int]) -> list[int]:
    return [gross_price(net) for net in nets]
