class Cart:
    def __init__(self, items: list[str] | None = None) -> None:
        self.items = list(items or [])

    def add(self, item: str) -> None:
        self.items.append(item)

    def copy(self) -> "Cart":
        return Cart(self.items)
