from cart import Cart

first, second = Cart(), Cart()
first.add("tea")
third = first.copy()
third.add("jam")
print(first.items, second.items, third.items, Cart(["oats"]).items)
