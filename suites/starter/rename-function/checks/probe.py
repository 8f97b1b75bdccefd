import shop
from shop import invoice, prices

print(shop.gross_price(100), prices.recalc([10]), invoice.cell("gross", 50), invoice.total([100, 200]))
print(shop.__all__, hasattr(shop, "calc"), hasattr(prices, "calc"))
