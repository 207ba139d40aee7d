use super::*;
use crate::harness::Server;

fn blog_with_memory(memory: &str) -> Db {
    Server::private(&[("asql.cache_memory", memory)]).database_with(POSTS)
}

#[test]
fn a_full_cache_evicts_what_is_not_used_and_returns_what_it_cannot_keep() {
    let mut db = blog_with_memory("256kB");
    let (hot, cold) = (ask(&db, "hot", TOTAL), ask(&db, "cold", TOTAL));
    for round in 0..100 {
        assert_eq!(ask(&db, "hot", TOTAL), hot, "round {round}");
        assert!(db.holds(&format!(
            "bool_and(asql.cache('filler {round} ' || n, 600, format('SELECT repeat(%L, 1000) AS v', n)) #>> '{{0,v}}'
                      = repeat(n::text, 1000))
             FROM generate_series(10, 19) n"
        )));
    }
    assert_ne!(ask(&db, "cold", TOTAL), cold);
    let fillers = uncache(&db, "filler");
    assert!((64..128).contains(&fillers), "{fillers} answers of 2 kB were in 256 kB");

    assert!(is_kept(&db, "fits", "SELECT repeat('x', 30000)"));
    let large = "SELECT repeat('x', 33000)";
    assert!(ask(&db, "large", large).contains(&"x".repeat(33000)));
    assert!(!is_kept(&db, "large", large));
    assert!(!is_kept(&db, "wordy", &format!("SELECT 1 /* {} */", "x".repeat(300_000))));
    assert_eq!(ask(&db, "hot", TOTAL), hot);

    let victim = db.connect();
    db.kill_and_recover(victim.pid);
    assert_ne!(ask(&db, "hot", TOTAL), hot);
    assert!(is_kept(&db, "hot", TOTAL));
}

#[test]
fn without_memory_every_call_runs_its_query() {
    let db = blog_with_memory("0");
    assert_eq!(total(&ask(&db, "k", TOTAL)), 30);
    assert!(!is_kept(&db, "k", TOTAL));
    assert_eq!(uncache(&db, "/"), 0);
}

#[test]
fn hits_misses_and_failures_leave_no_memory_or_lock_behind() {
    let db = blog();
    db.assert_leaks_no_memory(
        "DO $$ BEGIN FOR n IN 1..300 LOOP
           PERFORM asql.cache('k', 600, 'TABLE posts'), asql.cache('k', 600, 'TABLE posts'), asql.uncache('k');
           COMMIT;
           BEGIN PERFORM asql.cache('k', 600, 'SELECT 1 / 0'); EXCEPTION WHEN division_by_zero THEN END;
         END LOOP; END $$",
    );
    db.run("BEGIN");
    assert!(is_kept(&db, "k", TOTAL));
    assert_eq!(db.number("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()"), 0);
}
