//! Shards that each keep their own Thing, read as one table through postgres_fdw.

use super::recipes::Recipe;
use super::servers;
use crate::harness::{Db, Server, Thing};

const USED: &str = "SELECT tenant, sum(mb) AS mb FROM usage GROUP BY tenant";

/// How often `usage` has been scanned. A backend has reported its scans once it is gone.
fn scans(shard: &Db, front: &Db) -> i64 {
    front.run("SELECT postgres_fdw_disconnect_all()");
    shard.until("NOT EXISTS (SELECT FROM pg_stat_activity WHERE application_name = 'postgres_fdw')");
    shard.run("SELECT pg_stat_force_next_flush()");
    shard.number("SELECT seq_scan FROM pg_stat_user_tables WHERE relname = 'usage'")
}

#[test]
fn the_recipe_runs_as_printed_and_reads_only_stored_rows() {
    let shards = [(); 2].map(|()| servers::private(&[]).database_without_extension());
    let front = Server::private(&[("shared_preload_libraries", "")]).database_without_extension();
    let options = shards.each_ref().map(|shard| {
        format!("host '{}', port '{}', dbname '{}'", shard.server.dir().display(), shard.row("SHOW port"), shard.name)
    });
    let addresses = [("host 'shard0', dbname 'shop'", &*options[0]), ("host 'shard1', dbname 'shop'", &options[1])];
    let names = [("shard0", &*shards[0]), ("shard1", &shards[1]), ("front", &front)];
    Recipe::under("Reading shards as one table").run(&names, &addresses, || {});

    front.run("INSERT INTO usage SELECT i % 50, i FROM generate_series(1, 500) i");
    let all = Thing::new("used", USED);
    front.run("BEGIN; UPDATE usage SET mb = mb + 1 WHERE tenant < 25; DELETE FROM usage WHERE mb > 400");
    front.assert_exact(&all);
    front.run("COMMIT");
    front.assert_exact(&all);
    shards.iter().for_each(|shard| shard.assert_current(&all));

    let before = shards.each_ref().map(|shard| scans(shard, &front));
    assert_eq!(front.row("SELECT count(*) FROM used"), "50");
    assert_eq!(shards.each_ref().map(|shard| scans(shard, &front)), before);
    let plan = front.rows("EXPLAIN (VERBOSE) SELECT mb FROM used WHERE tenant = 7").join("\n");
    assert!(plan.matches("Remote SQL").count() == 1 && plan.contains("WHERE ((tenant = 7))"), "{plan}");
}
