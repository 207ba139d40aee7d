//! The tables most tests use: customers, their orders, and the orders' lines. See `shop.sql`.

use super::{Conn, Db, Thing};

pub const TABLES: &str = include_str!("shop.sql");

/// Kept by deltas. At first it holds `1|2|5`, `2|1|5` and `3|3|12`.
pub const TOTALS: &str = "SELECT orderno, count(*) AS line_count, sum(qty) AS qty FROM lines GROUP BY orderno";

/// Kept by deltas, over a join. At first it holds `ann|5|17` and `ben|1|5`.
pub const SALES: &str = "SELECT o.salesman, count(*) AS line_count, sum(l.qty) AS qty
    FROM orders o JOIN lines l ON l.orderno = o.orderno GROUP BY o.salesman";

/// Kept by grouping again.
pub const VARIETY: &str = "SELECT o.orderno, count(DISTINCT l.item) AS items, sum(l.qty) AS qty
    FROM orders o LEFT JOIN lines l ON l.orderno = o.orderno GROUP BY o.orderno";

/// Kept by running the whole query.
pub const SHARES: &str = "SELECT orderno, 100 * count(*) / (SELECT count(*) FROM lines) AS percent
    FROM lines GROUP BY orderno";

/// At first it holds `1|2|1|f`, `2|1|0|f` and `3|3|1|f`.
pub const PICKING: &[&str] = &["lines COUNT", "done COUNT WHEN picked >= qty", "ready BIT ALL picked >= qty"];

pub const EVERY_CELL: &[&str] = &[
    "lines COUNT",
    "done COUNT WHEN picked >= qty",
    "qty SUM(qty)",
    "worth SUM(qty * price) WHEN item <> 'nut'",
    "least MIN(qty)",
    "dearest MAX(price) WHEN picked = 0",
    "ready BIT ALL picked >= qty",
    "begun BIT ANY picked > 0",
    "nutless BIT NONE item = 'nut'",
];

/// An insert, an update and a delete that work whatever `lines` holds.
pub const LINE_WRITES: &[&str] = &[
    "INSERT INTO lines (orderno, item, qty) VALUES (1, 'cam', 6), (2, 'rod', 8), (4, 'pin', 9)",
    "UPDATE lines SET qty = qty + 1, orderno = 3 WHERE item = 'rod'",
    "DELETE FROM lines WHERE item = 'cam'",
];

impl Db {
    pub fn shop() -> Db {
        Db::with(TABLES)
    }
}

impl Conn {
    #[track_caller]
    pub fn totals(&self) -> Thing {
        self.thing("totals", "KEY orderno", TOTALS)
    }

    #[track_caller]
    pub fn sales(&self) -> Thing {
        self.thing("sales", "KEY salesman", SALES)
    }

    #[track_caller]
    pub fn picking(&self) -> Thing {
        self.set("picking", "lines", "orderno", PICKING)
    }

    /// A set with a cell of each kind.
    #[track_caller]
    pub fn every_cell(&self) -> Thing {
        self.set("every_cell", "lines", "orderno", EVERY_CELL)
    }

    /// A Thing for each way in which a Thing is kept.
    #[track_caller]
    pub fn one_of_each(&self) -> [Thing; 4] {
        [
            self.totals(),
            self.sales(),
            self.thing("variety", "KEY orderno", VARIETY),
            self.thing("shares", "KEY orderno", SHARES),
        ]
    }

    /// The Things are current, and changes to `lines` still reach them.
    #[track_caller]
    pub fn assert_alive(&self, things: &impl AsRef<[Thing]>) {
        self.assert_current(things);
        self.assert_follows(things, LINE_WRITES);
    }
}
