//! Each shape of query gets its strategy, and follows the same hard run of writes.

use crate::harness::Db;

const HELPERS: &str = "
    CREATE VIEW open_lines AS SELECT orderno, item, qty - picked AS owed FROM lines WHERE picked < qty;
    CREATE VIEW sold AS SELECT o.salesman, l.* FROM orders o JOIN open_lines l USING (orderno);
    CREATE VIEW per_order AS SELECT orderno, sum(qty) AS qty FROM lines GROUP BY orderno;
    CREATE FUNCTION doubled(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN 2 * n; END';
    CREATE AGGREGATE product(numeric) (SFUNC = numeric_mul, STYPE = numeric);
    CREATE FUNCTION salesman_of(n int) RETURNS text STABLE LANGUAGE plpgsql
      AS 'BEGIN RETURN (SELECT salesman FROM orders WHERE orderno = n); END';
    -- A query that means this function must not get the built-in one's accumulator.
    CREATE AGGREGATE public.sum(text) (SFUNC = text_larger, STYPE = text)";

const WRITES: &[&str] = &[
    // One table at a time.
    "INSERT INTO lines (orderno, item, qty) VALUES (1, 'gear', 9)",
    "INSERT INTO lines (orderno, qty) VALUES (4, 2), (5, NULL), (NULL, 3), (77, 1)",
    "UPDATE lines SET qty = qty + 10, picked = 1 WHERE item = 'nut'",
    "UPDATE lines SET orderno = 2, item = 'cam' WHERE id = 1",
    "UPDATE lines SET orderno = NULL, item = NULL WHERE id = 4",
    "UPDATE lines SET orderno = 3 WHERE orderno IS NULL",
    "DELETE FROM lines WHERE orderno = 2",
    "UPDATE orders SET salesman = 'cat', placed = '2024-03-01' WHERE orderno = 1",
    "UPDATE orders SET salesman = NULL, customer = 4 WHERE orderno = 3",
    "INSERT INTO orders VALUES (77, 3, 'ann', '2024-01-01')",
    "UPDATE orders SET orderno = 8 WHERE orderno = 4",
    "UPDATE customers SET name = 'Adele', region = 'south' WHERE id = 1",
    "DELETE FROM customers WHERE id = 3",
    "INSERT INTO customers VALUES (3, 'Cyd', 'east'), (5, 'Eve', 'west')",
    // Several sides of a join in one transaction.
    "INSERT INTO orders VALUES (6, 5, 'dan', '2024-02-02');
     INSERT INTO lines (orderno, qty) VALUES (6, 1), (6, 2)",
    "INSERT INTO lines (orderno, item) VALUES (7, 'nut');
     INSERT INTO orders VALUES (7, 6, 'dan', NULL);
     INSERT INTO customers VALUES (6, 'Flo', 'west')",
    "UPDATE orders SET salesman = 'ben', customer = 2 WHERE orderno IN (1, 6);
     UPDATE lines SET qty = qty * 2, price = 3.5 WHERE orderno IN (1, 7);
     UPDATE customers SET region = NULL WHERE id = 2",
    "UPDATE orders SET orderno = 9 WHERE orderno = 6; UPDATE lines SET orderno = 9 WHERE orderno = 6",
    "DELETE FROM orders WHERE orderno = 1; DELETE FROM lines WHERE orderno = 1",
    // Changes that cancel out, then the end of everything and a new start.
    "INSERT INTO lines (id, orderno, qty) VALUES (99, 3, 1000); DELETE FROM lines WHERE id = 99",
    "DELETE FROM lines",
    "DELETE FROM orders; DELETE FROM customers",
    "INSERT INTO lines (orderno) VALUES (1), (1);
     INSERT INTO orders VALUES (1, 1, 'ann', '2024-01-15');
     INSERT INTO customers VALUES (1, 'Ada', 'north')",
];

fn check(strategy: Option<&str>, clauses: &str, query: &str) {
    let db = Db::shop();
    db.run(HELPERS);
    let thing = db.thing("t", clauses, query);
    db.assert_current(&thing);
    if let Some(strategy) = strategy {
        assert_eq!(db.status(&thing, "strategy"), strategy);
    }
    match strategy {
        Some("delta" | "regroup") => db.assert_incremental(&thing, || db.assert_follows(&thing, WRITES)),
        _ => db.assert_follows(&thing, WRITES),
    }
}

/// A module of tests, each given as `name: "clauses", "query";`.
macro_rules! shapes {
    ($module:ident, $strategy:expr; $($name:ident: $clauses:literal, $query:literal;)*) => {
        mod $module {
            $(#[test]
            fn $name() {
                super::check($strategy, $clauses, $query);
            })*
        }
    };
}

shapes! { delta, Some("delta");
    every_accumulator: "KEY orderno",
        "SELECT orderno, count(*) AS n, count(picked), sum(qty), avg(price), min(item), max(qty),
                bool_and(picked > 0), bool_or(picked = qty)
         FROM lines GROUP BY orderno";
    filters: "KEY item",
        "SELECT item, count(*) FILTER (WHERE picked = 0), max(qty) FILTER (WHERE qty < 9),
                sum(price) FILTER (WHERE orderno <> 1)
         FROM lines WHERE qty > 1 GROUP BY item";
    expressions_inside_and_over_aggregates: "KEY orderno",
        "SELECT orderno, sum(qty * price) / nullif(sum(qty), 0) AS unit, max(qty) - min(qty) AS spread,
                CASE WHEN sum(picked) = sum(qty) THEN 'done' ELSE 'order ' || orderno END AS state
         FROM lines GROUP BY orderno";
    a_users_immutable_function: "KEY k",
        "SELECT doubled(orderno) AS k, sum(doubled(qty)), doubled(max(qty)) FROM lines GROUP BY 1";
    no_aggregate: "KEY item", "SELECT item FROM lines GROUP BY item";
    expression_key: "KEY month",
        "SELECT date_trunc('month', placed::timestamp) AS month, count(*) FROM orders GROUP BY month";
    constant_key: "KEY k", "SELECT 'all' AS k, count(*), sum(qty), min(qty) FROM lines GROUP BY 1";
    null_constant_key: "KEY k", "SELECT NULL::int AS k, count(*) FROM lines GROUP BY 1";
    more_grouped_columns: "KEY orderno",
        "SELECT orderno, sum(qty), item, picked > 0 AS begun FROM lines GROUP BY orderno, begun, item";
    an_unselected_grouped_column: "KEY orderno",
        "SELECT orderno, count(*) FROM lines GROUP BY orderno, item";
    join_on_the_key: "KEY orderno",
        "SELECT orderno, max(placed), sum(qty) FROM orders JOIN lines USING (orderno) GROUP BY orderno";
    join_off_the_key: "KEY salesman",
        "SELECT salesman, count(*), sum(qty * price), min(qty)
         FROM orders o, lines l WHERE l.orderno = o.orderno GROUP BY salesman";
    three_tables: "KEY region",
        "SELECT region, count(*), avg(qty), max(name)
         FROM customers c JOIN orders o ON o.customer = c.id JOIN lines l ON l.orderno = o.orderno
         GROUP BY region";
    key_from_two_tables: "KEY k",
        "SELECT salesman || item AS k, sum(qty) FROM orders NATURAL JOIN lines GROUP BY 1";
    self_join: "KEY item",
        "SELECT a.item, count(*), sum(a.qty * b.qty), max(b.item) AS companion
         FROM lines a JOIN lines b ON a.orderno = b.orderno GROUP BY a.item";
    self_join_on_different_columns: "KEY salesman",
        "SELECT a.salesman, count(*), min(b.placed)
         FROM orders a JOIN orders b ON a.customer = b.orderno AND a.orderno <> b.orderno GROUP BY 1";
    through_a_view: "KEY item", "SELECT item, sum(owed) FROM open_lines GROUP BY item";
    through_nested_views_with_a_join: "KEY salesman",
        "SELECT salesman, sum(owed), count(*) FROM sold GROUP BY salesman";
}

shapes! { regroup, Some("regroup");
    distinct_aggregates: "KEY orderno",
        "SELECT orderno, count(DISTINCT item), sum(DISTINCT qty) FROM lines GROUP BY orderno";
    ordered_aggregates: "KEY orderno",
        "SELECT orderno, string_agg(item, ',' ORDER BY qty DESC, id), jsonb_agg(price ORDER BY id),
                percentile_cont(0.5) WITHIN GROUP (ORDER BY qty), mode() WITHIN GROUP (ORDER BY item)
         FROM lines GROUP BY orderno";
    users_aggregates: "KEY orderno",
        "SELECT orderno, product(qty), sum(item) FROM lines GROUP BY orderno";
    statistics: "KEY item", "SELECT item, stddev(qty), bit_or(qty) FROM lines GROUP BY item";
    expression_key: "KEY k",
        "SELECT orderno % 2 AS k, count(DISTINCT item) FROM lines GROUP BY 1, picked > 0";
    inner_join_off_the_key: "KEY salesman",
        "SELECT salesman, count(DISTINCT item) FROM orders JOIN lines USING (orderno) GROUP BY 1";
    left_join: "KEY orderno",
        "SELECT o.orderno, count(*) AS n, count(l.id), coalesce(sum(qty), 0)
         FROM orders o LEFT JOIN lines l ON l.orderno = o.orderno AND l.qty > 2 GROUP BY 1";
    right_join: "KEY salesman",
        "SELECT salesman, count(*), sum(qty)
         FROM lines l RIGHT JOIN orders o ON l.orderno = o.orderno GROUP BY 1";
    nested_left_joins: "KEY region",
        "SELECT region, count(*), sum(qty) FROM customers c
         LEFT JOIN (orders o LEFT JOIN lines l ON l.orderno = o.orderno) ON o.customer = c.id GROUP BY 1";
    anti_join: "KEY salesman",
        "SELECT salesman, count(*) FROM orders o LEFT JOIN lines l ON l.orderno = o.orderno
         WHERE l.id IS NULL GROUP BY 1";
    exists: "KEY salesman",
        "SELECT salesman, count(*) FROM orders o
         WHERE EXISTS (SELECT FROM lines l WHERE l.orderno = o.orderno AND qty > 2) GROUP BY 1";
    not_exists: "KEY region",
        "SELECT region, count(*) FROM customers c
         WHERE NOT EXISTS (SELECT FROM orders o WHERE o.customer = c.id) GROUP BY 1";
    correlated_scalar_subquery: "KEY salesman",
        "SELECT salesman, sum((SELECT max(qty) FROM lines l WHERE l.orderno = o.orderno))
         FROM orders o GROUP BY 1";
    lateral_subquery: "KEY customer",
        "SELECT customer, sum(top) FROM orders o,
         LATERAL (SELECT max(qty) AS top FROM lines l WHERE l.orderno = o.orderno) l GROUP BY 1";
    grouped_subquery: "KEY salesman",
        "SELECT salesman, max(qty) FROM orders
         JOIN (SELECT orderno, sum(qty) AS qty FROM lines GROUP BY 1) l USING (orderno) GROUP BY 1";
    grouped_view: "KEY salesman",
        "SELECT salesman, avg(qty) FROM orders JOIN per_order USING (orderno) GROUP BY 1";
}

shapes! { whole, Some("whole");
    not_in: "KEY salesman",
        "SELECT salesman, count(*) FROM orders
         WHERE orderno NOT IN (SELECT orderno FROM lines) GROUP BY 1";
    uncorrelated_subquery: "KEY orderno",
        "SELECT orderno, count(*) FROM lines WHERE qty > (SELECT avg(qty) FROM lines) GROUP BY 1";
    window_over_the_groups: "KEY orderno",
        "SELECT orderno, sum(qty), rank() OVER (ORDER BY sum(qty)) FROM lines GROUP BY 1";
    window_in_a_subquery: "KEY item",
        "SELECT item, max(running)
         FROM (SELECT item, sum(qty) OVER (ORDER BY id) AS running FROM lines) l GROUP BY 1";
    table_read_inside_a_function: "KEY salesman READS orders",
        "SELECT salesman_of(orderno) AS salesman, sum(qty) FROM lines GROUP BY 1";
}

// The language leaves the strategy open for these.
shapes! { any_strategy, None;
    reads_names_too_little: "KEY salesman READS orders",
        "SELECT salesman, sum(qty) FROM orders JOIN lines USING (orderno) GROUP BY 1";
    columns_that_depend_on_a_grouped_primary_key: "KEY id",
        "SELECT c.id, c.name, upper(c.region) AS region, count(*)
         FROM customers c JOIN orders o ON o.customer = c.id GROUP BY c.id";
    dependent_columns_of_one_table: "KEY id", "SELECT id, name, region FROM customers GROUP BY id";
    key_on_the_nullable_side: "KEY item",
        "SELECT item, count(*) FROM orders o LEFT JOIN lines l ON l.orderno = o.orderno GROUP BY item";
    key_that_hides_the_nullable_side: "KEY k",
        "SELECT coalesce(region, 'none') AS k, count(*)
         FROM orders o LEFT JOIN customers c ON c.id = o.customer GROUP BY 1";
    full_join: "KEY orderno",
        "SELECT orderno, count(salesman), sum(qty) FROM orders FULL JOIN lines USING (orderno) GROUP BY 1";
    cross_join: "KEY region", "SELECT region, sum(qty) FROM customers CROSS JOIN lines GROUP BY 1";
    inequality_join: "KEY orderno",
        "SELECT o.orderno, count(*) FROM orders o JOIN lines l ON l.orderno < o.orderno GROUP BY 1";
    in_subquery: "KEY item",
        "SELECT item, sum(qty) FROM lines
         WHERE orderno IN (SELECT orderno FROM orders WHERE salesman = 'ann') GROUP BY 1";
    subquery_beside_the_aggregates: "KEY orderno",
        "SELECT orderno, sum(qty), (SELECT salesman FROM orders o WHERE o.orderno = l.orderno)
         FROM lines l GROUP BY orderno";
    key_computed_by_an_inner_aggregate: "KEY qty", "SELECT qty, count(*) FROM per_order GROUP BY qty";
    cte_used_twice: "KEY orderno",
        "WITH big AS (SELECT * FROM lines WHERE qty > 1)
         SELECT a.orderno, count(*) FROM big a JOIN big b USING (item) GROUP BY 1";
    recursive_cte: "KEY root",
        "WITH RECURSIVE reach (root, node) AS (
           SELECT orderno, customer FROM orders
           UNION SELECT root, customer FROM reach JOIN orders ON orderno = node)
         SELECT root, count(*) FROM reach GROUP BY root";
    union_in_a_subquery: "KEY orderno",
        "SELECT orderno, count(*)
         FROM (SELECT orderno FROM orders UNION ALL SELECT orderno FROM lines) u GROUP BY 1";
    limit_in_a_subquery: "KEY item",
        "SELECT item, count(*) FROM (SELECT * FROM lines ORDER BY qty, id LIMIT 3) l GROUP BY 1";
    distinct_on_in_a_subquery: "KEY item",
        "SELECT item, count(*)
         FROM (SELECT DISTINCT ON (orderno) item FROM lines ORDER BY orderno, id DESC) l GROUP BY 1";
    distinct_over_the_groups: "KEY orderno",
        "SELECT DISTINCT orderno, count(*) FROM lines GROUP BY orderno, item";
    set_returning_function: "KEY n",
        "SELECT n, count(*) FROM lines, generate_series(1, qty % 4) n GROUP BY n";
    values_list: "KEY size",
        "SELECT size, count(id) FROM (VALUES ('small', 0, 3), ('big', 4, 99)) s (size, low, high)
         LEFT JOIN lines ON qty BETWEEN low AND high GROUP BY size";
    whole_row_reference: "KEY orderno",
        "SELECT orderno, max(l::text), sum((to_jsonb(l) ->> 'picked')::int) FROM lines l GROUP BY 1";
}
