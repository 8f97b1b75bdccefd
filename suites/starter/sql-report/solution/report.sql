SELECT name, count(DISTINCT books.id), count(loans.book_id)
FROM authors
LEFT JOIN books ON books.author_id = authors.id
LEFT JOIN loans ON loans.book_id = books.id AND lent_on LIKE '2024-%'
GROUP BY authors.id
ORDER BY name;
