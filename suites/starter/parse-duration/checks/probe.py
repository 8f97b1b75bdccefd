from duration import seconds

for text in ["45s", "1h30m", "2d3s", "0m", "90m", "", "10", "h", "1m1h", "1s1s", "1.5h", "-1s", "1hx"]:
    try:
        print(repr(text), seconds(text))
    except ValueError:
        print(repr(text), "refused")
