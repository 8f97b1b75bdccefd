from fetch import settings

print(sorted(settings("a/").items()))
print(sorted(settings("b", timeout=1, retries=0).items()))
try:
    settings("c", retries=-1)
except ValueError:
    print("refused")
