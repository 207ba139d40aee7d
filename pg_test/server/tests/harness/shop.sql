CREATE TABLE customers (id int PRIMARY KEY, name text, region text);
CREATE TABLE orders (orderno int PRIMARY KEY, customer int, salesman text, placed date);
CREATE TABLE lines (
  id serial PRIMARY KEY,
  orderno int,
  item text DEFAULT 'bolt',
  qty int DEFAULT 1,
  picked int DEFAULT 0,
  price numeric DEFAULT 1.50
);
CREATE INDEX lines_by_order ON lines (orderno);

INSERT INTO customers VALUES
  (1, 'Ada', 'north'), (2, 'Bo', 'north'), (3, 'Cy', 'south'), (4, 'Di', NULL);
INSERT INTO orders VALUES
  (1, 1, 'ann', '2024-01-15'),
  (2, 1, 'ben', '2024-01-31'),
  (3, 2, 'ann', '2024-02-01'),
  (4, 3, NULL, '2024-02-29'),
  (5, NULL, 'ben', NULL);
INSERT INTO lines (orderno, item, qty, picked, price) VALUES
  (1, 'bolt', 2, 2, 1.50),
  (1, 'nut', 3, 0, 0.125),
  (2, 'bolt', 5, 1, 1.50),
  (3, 'gear', 7, 7, 12),
  (3, 'nut', 1, 0, 0.125),
  (3, 'cog', 4, NULL, NULL);
