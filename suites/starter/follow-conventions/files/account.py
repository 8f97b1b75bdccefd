from errors import AccountError


def deposit(balance: int, amount: int) -> int:
    if amount <= 0:
        raise AccountError("E100")
    return balance + amount
