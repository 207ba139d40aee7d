//! The examples in README.md and docs/ run as printed.
//!
//! A page's `sql` blocks run in order, in one psql session on a fresh database. A `text` block right
//! after one is what psql prints for it, without command tags and row counts.

use std::fs;
use std::path::{Path, PathBuf};

use crate::harness::{Server, output_of};

const END_OF_EXAMPLE: &str = "<end of example>";

pub struct Example {
    line: usize,
    sql: String,
    shown: Option<String>,
}

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap()
}

fn pages() -> Vec<PathBuf> {
    let root = root();
    let docs = fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let mut pages: Vec<_> = docs.filter(|path| path.extension().is_some_and(|extension| extension == "md")).collect();
    pages.push(root.join("README.md"));
    pages.sort();
    pages
}

pub fn examples(markdown: &str) -> Vec<Example> {
    let mut examples: Vec<Example> = Vec::new();
    let mut lines = (1..).zip(markdown.lines());
    let mut follows_sql = false;
    while let Some((line, text)) = lines.next() {
        let Some(tag) = text.trim().strip_prefix("```") else {
            follows_sql &= text.trim().is_empty();
            continue;
        };
        let inside = lines.by_ref().map(|(_, text)| text).take_while(|text| text.trim() != "```");
        let body = inside.collect::<Vec<_>>().join("\n");
        match tag {
            "sql" => examples.push(Example { line, sql: body, shown: None }),
            "text" if follows_sql => examples.last_mut().unwrap().shown = Some(body),
            _ => {}
        }
        follows_sql = tag == "sql";
    }
    examples
}

/// Without the trailing spaces and blank lines that psql prints and editors remove.
fn trimmed(table: &str) -> String {
    table.lines().map(str::trim_end).filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n")
}

pub fn check(server: &Server, page: &Path, examples: &[Example]) {
    let db = server.database();
    let mut script = String::new();
    for example in examples {
        // Padded so that psql's errors give the line on the page.
        script += &"\n".repeat(example.line - script.lines().count());
        // The semicolon sends a last statement that lacks its own.
        script += &format!("{}\n; \\echo {END_OF_EXAMPLE}\n", example.sql);
    }
    let mut psql = db.command("psql");
    psql.args(["-Xq", "--set=ON_ERROR_STOP=1", "--pset=footer=off", "--file=-"]);
    let output = output_of(&mut psql, &script);

    let printed: Vec<_> = output.split(END_OF_EXAMPLE).collect();
    assert_eq!(printed.len(), examples.len() + 1, "an example leaves a quote or a comment open");
    for (example, printed) in examples.iter().zip(printed) {
        if let Some(shown) = &example.shown {
            assert!(trimmed(shown) == trimmed(printed), "{}:{} prints:\n{printed}", page.display(), example.line);
        }
    }
}

#[test]
fn every_example_runs_and_prints_what_is_shown() {
    let mut results = 0;
    for page in pages() {
        let examples = examples(&fs::read_to_string(&page).unwrap());
        if !examples.is_empty() {
            println!("running {}", page.display());
            // Roles belong to the whole server, and a page may create some.
            check(&Server::private(&[]), &page, &examples);
        }
        results += examples.iter().filter(|example| example.shown.is_some()).count();
    }
    assert!(results > 0, "no page shows a result");
}
