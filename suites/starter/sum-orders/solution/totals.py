import csv
import sys
from collections import defaultdict
from decimal import Decimal

totals: dict[str, Decimal] = defaultdict(Decimal)
with open(sys.argv[1], newline="") as file:
    for order in csv.DictReader(file):
        if order["status"] == "paid":
            totals[order["customer"]] += Decimal(order["amount"].replace(",", ""))
for customer, total in sorted(totals.items(), key=lambda item: -item[1]):
    print(f"{customer}: {total:.2f}")
