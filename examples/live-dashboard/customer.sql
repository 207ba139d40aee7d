\set product random_exponential(1, 7, 2)
\set qty random(1, 3)
INSERT INTO orders (product, qty) VALUES (:product, :qty);
