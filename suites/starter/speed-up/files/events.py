def repeated(ids: list[int]) -> list[int]:
    found = []
    for index, event in enumerate(ids):
        if event in ids[index + 1 :] and event not in found:
            found.append(event)
    return found
