CREATE TABLE authors (id INTEGER PRIMARY KEY, name TEXT NOT NULL);
CREATE TABLE books (id INTEGER PRIMARY KEY, author_id INTEGER NOT NULL REFERENCES authors, title TEXT NOT NULL);
CREATE TABLE loans (book_id INTEGER NOT NULL REFERENCES books, lent_on TEXT NOT NULL);
INSERT INTO authors VALUES (1, 'Woolf'), (2, 'Austen'), (3, 'Homer');
INSERT INTO books VALUES (1, 1, 'Orlando'), (2, 1, 'The Waves'), (3, 2, 'Emma');
INSERT INTO loans VALUES (1, '2024-01-01'), (1, '2024-12-31'), (1, '2024-06-01'), (2, '2025-01-01'), (3, '2023-12-31');
