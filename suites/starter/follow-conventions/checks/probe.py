from account import withdraw
from errors import AccountError

for amount in (4, 10, 11, 0):
    try:
        print(withdraw(10, amount))
    except AccountError as error:
        print(error.code)
