WEIGHTS = [412, 306, 469]

print(f"Harvest: {sum(WEIGHTS)} kg")
