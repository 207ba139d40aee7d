//! Talks to a client program, as pg_test/clients/README.md describes.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use crate::harness::Db;

#[derive(Clone, Copy)]
pub enum Parameter<'a> {
    Integer(i64),
    Text(&'a str),
    /// Milliseconds since 1970.
    Time(i64),
}

type Encode = dyn Fn(&str, &[Parameter]) -> String + Send;

pub struct Pipe {
    child: Child,
    output: BufReader<ChildStdout>,
    encode: Box<Encode>,
}

fn with_tabs(sql: &str, parameters: &[Parameter]) -> String {
    parameters.iter().fold(sql.to_owned(), |line, parameter| match parameter {
        Parameter::Integer(number) => format!("{line}\ti{number}"),
        Parameter::Text(text) => format!("{line}\ts{text}"),
        Parameter::Time(time) => format!("{line}\tt{time}"),
    })
}

/// As an argument of a backslash command.
fn for_psql(parameter: &Parameter) -> String {
    match parameter {
        Parameter::Integer(number) => number.to_string(),
        Parameter::Text(text) => format!("'{}'", text.replace('\\', "\\\\").replace('\'', "''")),
        Parameter::Time(time) => {
            let (day, seconds, milliseconds) = (time / 86_400_000, time / 1000 % 86_400, time % 1000);
            let julian_day = day + 2_440_588;
            format!("'J{julian_day} {}:{}:{}.{milliseconds:03}+00'", seconds / 3600, seconds / 60 % 60, seconds % 60)
        }
    }
}

impl Pipe {
    pub fn start(command: Command) -> Pipe {
        Pipe::new(command, Box::new(with_tabs))
    }

    /// psql binds parameters from version 16. Before that it has only variables.
    pub fn psql(db: &Db) -> Pipe {
        let can_bind = db.number("SHOW server_version_num") >= 160_000;
        let encode = move |sql: &str, parameters: &[Parameter]| {
            let values = parameters.iter().map(for_psql);
            let statement = if can_bind {
                format!("{sql} \\bind {} \\g", Vec::from_iter(values).join(" "))
            } else {
                (1..).zip(values).fold(format!("{sql};"), |sql, (n, value)| {
                    format!("\\set p{n} {value}\n{}", sql.replace(&format!("${n}"), &format!(":'p{n}'")))
                })
            };
            format!("{statement}\n\\echo end :SQLSTATE")
        };
        Pipe::new(super::program(db, "psql", &["-XqAt"]), Box::new(encode))
    }

    fn new(mut command: Command, encode: Box<Encode>) -> Pipe {
        let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child = spawned.unwrap_or_else(|error| panic!("{command:?}: {error}. Run scripts/clients."));
        Pipe { output: BufReader::new(child.stdout.take().unwrap()), child, encode }
    }

    /// The values of each row, with booleans as `t` and `f`; or the SQLSTATE.
    pub fn try_rows(&mut self, sql: &str, parameters: &[Parameter]) -> Result<Vec<Vec<String>>, String> {
        writeln!(self.child.stdin.as_mut().unwrap(), "{}", (self.encode)(sql, parameters)).unwrap();
        let plain = |value: &str| match value {
            "true" | "True" => "t".to_owned(),
            "false" | "False" => "f".to_owned(),
            other => other.to_owned(),
        };
        let mut rows = Vec::new();
        for line in (&mut self.output).lines().map(Result::unwrap) {
            match line.strip_prefix("end ") {
                Some("00000") => return Ok(rows),
                Some(sqlstate) => return Err(sqlstate.to_owned()),
                None => rows.push(line.split('|').map(plain).collect()),
            }
        }
        panic!("the client ended during {sql}");
    }

    /// The first `width` values of each row, like `1|bolt`.
    #[track_caller]
    pub fn rows(&mut self, width: usize, sql: &str, parameters: &[Parameter]) -> Vec<String> {
        match self.try_rows(sql, parameters) {
            Ok(rows) => rows.iter().map(|row| row[..width].join("|")).collect(),
            Err(sqlstate) => panic!("{sql} failed with {sqlstate}"),
        }
    }

    #[track_caller]
    pub fn run(&mut self, sql: &str, parameters: &[Parameter]) {
        self.rows(0, sql, parameters);
    }
}

impl Drop for Pipe {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
