use super::*;

#[test]
fn mailers_take_either_transport() {
    let mailer = |rest| match command(&format!("CREATE MAILER m {rest}")) {
        Command::CreateMailer(mailer) => *mailer,
        other => panic!("{other:?}"),
    };
    let google = mailer("OAUTH 'google' ACCOUNT 'a' FROM_NAME 'n'");
    assert_eq!(google.from_name.unwrap().text, "'n'");
    assert!(matches!(google.transport, Transport::OAuth { account, .. } if account.text == "'a'"));

    let office = mailer("USER 'u' PASSWORD SECRET pw PORT 465 HOST 'h' SECURITY 'tls' FROM 'f'").transport;
    let Transport::Smtp { host, port: Some(465), security: Some(security), login: Some((user, secret)), from } = office
    else {
        panic!("{office:?}")
    };
    assert_eq!([host.text, security.text, user.text, secret.text, from.text], ["'h'", "'tls'", "'u'", "pw", "'f'"]);
    assert!(matches!(mailer("FROM 'f' HOST 'h'").transport, Transport::Smtp { login: None, port: None, .. }));
}

#[test]
fn queues_and_crons_take_clauses_around_their_action() {
    let Command::CreateQueue(queue) = command("CREATE OR REPLACE QUEUE s.q TRIES 3 DO CALL p() TO r CONCURRENCY 8")
    else {
        panic!()
    };
    assert_eq!((queue.if_exists, queue.tries, queue.concurrency), (IfExists::Replace, Some(3), Some(8)));
    assert!(matches!(command("CREATE QUEUE q"), Command::CreateQueue(queue) if queue.action.is_none()));

    for rest in ["TIME ZONE 'z' DO VACUUM TO r", "DO VACUUM TO r TIME ZONE 'z'"] {
        let Command::CreateCron(cron) = command(&format!("CREATE CRON IF NOT EXISTS c 's' {rest}")) else { panic!() };
        assert_eq!(cron.if_exists, IfExists::Skip);
        assert_eq!(
            [cron.schedule.text, cron.time_zone.unwrap().text, cron.action.source.text],
            ["'s'", "'z'", "DO VACUUM TO r"]
        );
    }
}

#[test]
fn every_object_can_be_shown_and_dropped() {
    for kind in [Object::Secret, Object::Mailer, Object::Queue, Object::Cron] {
        assert_eq!(report(&format!("SHOW {}s", kind.noun())), Report::ShowObjects(kind));
        assert!(matches!(
            command(&format!("DROP {} IF EXISTS a, b CASCADE", kind.keyword())),
            Command::DropObject { object, names, if_exists: true, cascade: true } if object == kind && names.len() == 2
        ));
    }
}

#[test]
fn jobs_queues_and_crons_are_managed() {
    assert_eq!(command("RETRY JOB 9223372036854775807"), Command::RetryJob(i64::MAX));
    assert_eq!(command("cancel job 7"), Command::CancelJob(7));
    assert!(matches!(command("RETRY QUEUE s.q"), Command::RetryQueue(name) if name.to_string() == "s.q"));
    assert!(matches!(command("RUN CRON c"), Command::RunCron(name) if name.text == "c"));
    assert!(matches!(command("PAUSE QUEUE q"), Command::SetPaused { object: Object::Queue, paused: true, .. }));
    assert!(matches!(command("RESUME CRON c"), Command::SetPaused { object: Object::Cron, paused: false, .. }));
    assert!(matches!(report("SHOW QUEUE dead"), Report::ShowQueue { dead: false, .. }));
    assert!(matches!(report("SHOW QUEUE q DEAD"), Report::ShowQueue { dead: true, .. }));
    assert!(matches!(report("SHOW CRON c ACTS"), Report::ShowCronActs(_)));
}

#[test]
fn malformed_statements_point_at_the_fault() {
    for (marked, message) in [
        ("CREATE MAILER m^", "needs HOST or OAUTH"),
        ("CREATE MAILER m HOST 'h'^", "needs FROM"),
        ("CREATE MAILER m OAUTH 'g'^", "needs ACCOUNT"),
        ("CREATE MAILER m ^PORT 1 OAUTH 'g' ACCOUNT 'a'", "takes only"),
        ("CREATE MAILER m HOST 'h' FROM 'f' ACCOUNT ^'a'", "needs OAUTH"),
        ("CREATE MAILER m HOST 'h' FROM 'f' USER ^'u'", "needs PASSWORD"),
        ("CREATE MAILER m HOST 'h' FROM 'f' PASSWORD SECRET ^p", "needs USER"),
        ("CREATE MAILER m PORT ^65536", "out of range"),
        ("CREATE QUEUE q TRIES ^0", "out of range"),
        ("CREATE QUEUE q CONCURRENCY ^1.5", "near \"1.5\""),
        ("CREATE QUEUE q TRIES 1 ^TRIES 1", "more than once"),
        ("CREATE CRON ^s.c 's' NOTIFY 'u'", "no schema"),
        ("CREATE CRON c ^NOTIFY 'u'", "near \"NOTIFY\""),
        ("CREATE CRON c 's'^", "needs an action"),
        ("DROP SECRET a, ^s.b", "no schema"),
        ("SHOW CRON c^", "end of input"),
        ("SHOW SECRETS ^s", "near \"s\""),
        ("RETRY JOB ^9223372036854775808", "out of range"),
        ("CANCEL JOB ^-1", "near \"-\""),
    ] {
        assert_refused(marked, ErrorKind::Syntax, message);
    }
}
