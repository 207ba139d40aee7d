//! A copy of the Thing `sales`, kept current with `LISTEN` and `asql.changes`.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use postgres::fallible_iterator::FallibleIterator;
use postgres::{Client, Config, Error, NoTls};

const CHANGES: &str = "
    SELECT cursor, key ->> 'product' AS product, row IS NULL AS is_gone,
           (row -> 'orders')::bigint AS orders, (row -> 'items')::bigint AS items, (row -> 'cents')::bigint AS cents
    FROM asql.changes('sales', $1)";

pub struct Sales {
    pub orders: i64,
    pub items: i64,
    pub cents: i64,
}

pub struct Follower {
    client: Client,
    cursor: Option<String>,
    /// By product.
    pub sales: BTreeMap<String, Sales>,
}

impl Follower {
    /// It listens before its first read, so that no commit falls between the two.
    pub fn connect(database: &Config) -> Result<Self, Error> {
        let mut client = database.connect(NoTls)?;
        client.batch_execute("LISTEN sales")?;
        Ok(Self { client, cursor: None, sales: BTreeMap::new() })
    }

    /// Gives the products whose known figures have changed.
    pub fn catch_up(&mut self) -> Result<BTreeSet<String>, Error> {
        let (changes, mut changed) = (self.client.query(CHANGES, &[&self.cursor])?, BTreeSet::new());
        for change in changes {
            let product: String = change.get("product");
            self.cursor = change.get("cursor");
            if change.get("is_gone") {
                self.sales.remove(&product);
                continue;
            }
            let sales = Sales { orders: change.get("orders"), items: change.get("items"), cents: change.get("cents") };
            if self.sales.insert(product.clone(), sales).is_some() {
                changed.insert(product);
            }
        }
        Ok(changed)
    }

    /// False if nothing was heard in that time. One read answers all the notifications that have come.
    pub fn wait(&mut self, longest: Duration) -> Result<bool, Error> {
        let mut notifications = self.client.notifications();
        let heard = notifications.timeout_iter(longest).next()?.is_some();
        let more = notifications.iter().count()?;
        drop(notifications);
        // A lost connection ends the wait like silence does.
        Ok(heard || more > 0 || self.client.is_closed())
    }
}
