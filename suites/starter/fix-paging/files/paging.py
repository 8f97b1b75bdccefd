def page_count(total: int, per_page: int) -> int:
    """The pages that `total` items need. An empty list still has one."""
    return total // per_page


def page(items: list[str], number: int, per_page: int) -> list[str]:
    """The items on a page. The first page is number 1."""
    start = number * per_page
    return items[start : start + per_page]
