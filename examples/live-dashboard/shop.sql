CREATE EXTENSION asql;

CREATE TABLE products (id int PRIMARY KEY, name text NOT NULL, cents int NOT NULL);
CREATE TABLE orders (id bigserial PRIMARY KEY, product int NOT NULL REFERENCES products, qty int NOT NULL);
CREATE INDEX ON orders (product);

INSERT INTO products VALUES
  (1, 'Flat white', 420), (2, 'Espresso', 280), (3, 'Cardamom bun', 450), (4, 'Filter coffee', 350),
  (5, 'Matcha latte', 520), (6, 'Croissant', 320), (7, 'Hot chocolate', 440);
INSERT INTO orders (product, qty) SELECT id, 1 + n % 3 FROM products, generate_series(1, 420 / (id + 2)) n;

CREATE THING sales KEY product AS
SELECT p.name AS product, count(*) AS orders, sum(o.qty) AS items, sum(o.qty * p.cents) AS cents
FROM orders o JOIN products p ON p.id = o.product
GROUP BY p.name;

CREATE LIVE ON sales;
