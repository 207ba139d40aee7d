//! Old row versions that a long transaction pins, long queues and large transactions. Work is never counted in time.

use super::servers;
use crate::harness::{Conn, Db};

const ROUNDS: i64 = 1500;

/// Runs `step` in that many transactions, and counts the pages of `tables` and their indexes that it visits.
fn pages_visited(conn: &Conn, tables: &str, rounds: i64, step: &str) -> i64 {
    let so_far = || {
        conn.run("SELECT pg_stat_force_next_flush()");
        conn.number(&format!(
            "SELECT sum(heap_blks_hit + heap_blks_read + coalesce(idx_blks_hit + idx_blks_read, 0))
             FROM pg_statio_user_tables WHERE relid::regclass::text LIKE '{tables}'"
        ))
    };
    let before = so_far();
    conn.run(&format!("DO $$ BEGIN FOR i IN 1..{rounds} LOOP {step}; COMMIT; END LOOP; END $$"));
    so_far() - before
}

/// Each contender is a pattern for its tables, and a step.
fn assert_slows_no_more_and_recovers(db: &Db, ours: (&str, &str), by_hand: (&str, &str)) {
    let visited = |rounds, (tables, step)| pages_visited(db, tables, rounds, step);
    let fresh = [ours, by_hand].map(|contender| visited(100, contender));
    let pin = db.connect();
    pin.begin_with_snapshot("REPEATABLE READ");
    let pinned = [ours, by_hand].map(|contender| {
        visited(ROUNDS, contender);
        visited(100, contender)
    });
    println!("pages for 100 steps, ours and by hand: {fresh:?} at first, {pinned:?} behind the old snapshot");
    assert!(pinned[1] > 2 * fresh[1], "the old snapshot pinned nothing");
    // Our rows are wider, so as many old versions fill more pages.
    assert!(pinned[0] * fresh[1] <= pinned[1] * fresh[0] * 2, "it slowed more");
    pin.run("COMMIT");
    db.run("VACUUM");
    let recovered = visited(100, ours);
    assert!(recovered <= fresh[0] * 2, "it still visits {recovered} pages");
}

/// No other database's transaction may hold back its vacuum.
fn database(setup: &str) -> Db {
    servers::private(&[]).database_with(setup)
}

#[test]
fn a_hot_key_and_a_queue_slow_no_more_than_hand_written_tables_and_recover() {
    let db = database(
        "CREATE TABLE hits (k int); CREATE TABLE plain_hits (k int);
         CREATE TABLE summary (k int PRIMARY KEY, n bigint);
         CREATE FUNCTION add_hit() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
           INSERT INTO summary VALUES (NEW.k, 1) ON CONFLICT (k) DO UPDATE SET n = summary.n + 1; RETURN NULL;
         END $$;
         CREATE TRIGGER add_hit AFTER INSERT ON plain_hits FOR EACH ROW EXECUTE FUNCTION add_hit();
         CREATE QUEUE q;
         CREATE TABLE plain_jobs (id bigserial PRIMARY KEY, is_running boolean DEFAULT false);
         CREATE INDEX ON plain_jobs (is_running, id)",
    );
    let thing = db.thing("counted", "KEY k", "SELECT k, count(*) FROM hits GROUP BY k");
    let set = db.set("gauge", "hits", "k", &["n COUNT"]);
    assert_slows_no_more_and_recovers(
        &db,
        ("asql_store.%", "INSERT INTO hits VALUES (1)"),
        ("summary", "INSERT INTO plain_hits VALUES (1)"),
    );
    db.assert_current(&[thing, set]);
    let versions =
        |tables| db.number(&format!("SELECT sum(n_tup_ins + n_tup_upd) FROM pg_stat_user_tables WHERE {tables}"));
    assert_eq!(versions("schemaname = 'asql_store'"), db.number("SELECT count(*) FROM hits"));
    assert_eq!(versions("relname = 'summary'"), db.number("SELECT count(*) FROM plain_hits"));

    db.run("SET enable_seqscan = off; SET enable_bitmapscan = off");
    let by_hand = "INSERT INTO plain_jobs DEFAULT VALUES; COMMIT;
        UPDATE plain_jobs SET is_running = true
        WHERE id = (SELECT id FROM plain_jobs WHERE NOT is_running ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED);
        DELETE FROM plain_jobs WHERE id = currval('plain_jobs_id_seq')";
    let ours = "PERFORM asql.push('q', '1'); COMMIT; PERFORM asql.done(lease) FROM asql.claim('q')";
    assert_slows_no_more_and_recovers(&db, ("asql.job", ours), ("plain_jobs", by_hand));
    assert_eq!(db.number("SELECT count(*) FROM q"), 0);
}

#[test]
fn reading_a_long_queue_takes_little_memory() {
    let db = Db::with("CREATE QUEUE q");
    db.run("SELECT count(asql.push('q', to_jsonb(repeat(md5(i::text), 30)))) FROM generate_series(1, 10000) i");
    let used = || db.number("SELECT sum(used_bytes) FROM pg_backend_memory_contexts");
    db.run("SET work_mem = '64kB'; BEGIN; DECLARE jobs CURSOR FOR TABLE q");
    db.run("SELECT FROM q LIMIT 1");
    let with_cursor = used();
    assert_eq!(db.rows("FETCH 9999 FROM jobs").len(), 9999);
    let peak = with_cursor.max(used());
    db.run("COMMIT");
    let growth = peak - used();
    assert!(growth < 1024 * 1024, "the scan held {growth} bytes");
}

#[test]
#[cfg(target_os = "linux")]
fn a_transaction_that_turns_many_keys_keeps_its_jobs_history_and_live_keys_out_of_memory() {
    const KEYS: u64 = 40_000;
    let db = Db::with(
        "CREATE TABLE big (k text PRIMARY KEY); SELECT asql.hold();
         CREATE THING t KEY k INTO kept KEEP 1 DAYS AS SELECT k, count(*) AS n FROM big GROUP BY k
           WHEN n > 0 DO SELECT 1 TO CURRENT_USER;
         CREATE CELLS s ON big KEY k (is_there BIT ANY true) ON RISE is_there DO SELECT 1 TO CURRENT_USER;
         CREATE LIVE ON big; CREATE LIVE ON t; CREATE LIVE ON s",
    );
    db.run("SET work_mem = '1MB'; INSERT INTO big VALUES ('')");
    // One copy of these keys would be over the allowance.
    let insert = format!("INSERT INTO big SELECT repeat(md5(i::text), 16) FROM generate_series(1, {KEYS}) i");
    let growth = db.peak_growth(&insert);
    assert!(growth < 512 * KEYS, "the backend grew by {growth} bytes");
    let counts = "SELECT count(*) FROM kept; SELECT count(DISTINCT key) FROM asql.job GROUP BY source";
    assert_eq!(db.rows(counts), vec![(KEYS + 1).to_string(); 3]);
}
