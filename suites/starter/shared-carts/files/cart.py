class Cart:
    def __init__(self, items: list[str] = []) -> None:
        self.items = items

    def add(self, item: str) -> None:
        self.items.append(item)

    def copy(self) -> "Cart":
        return Cart(self.items)
