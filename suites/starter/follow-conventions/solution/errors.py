MESSAGES = {
    "E100": "the amount must be above zero",
    "E400": "the balance is too low",
}


class AccountError(Exception):
    def __init__(self, code: str) -> None:
        super().__init__(MESSAGES[code])
        self.code = code
