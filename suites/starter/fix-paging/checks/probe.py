from paging import page, page_count

print([page_count(total, 3) for total in (0, 1, 3, 4, 6, 7)])
print([page(list("abcdefg"), number, 3) for number in (1, 2, 3, 4)])
