//! Parsed statements. Every offset counts bytes from the start of the parsed text.

use std::fmt;

use super::quote::quote_ident_if_needed;
use super::spliced::Spliced;

#[derive(Debug, Clone, PartialEq)]
pub enum Statement {
    Command(Command),
    Report(Report),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Thing,
    /// Of cells.
    Set,
}

impl Kind {
    /// For messages.
    pub fn noun(self) -> &'static str {
        match self {
            Self::Thing => "thing",
            Self::Set => "set",
        }
    }

    /// As statements spell it.
    pub fn keyword(self) -> &'static str {
        match self {
            Self::Thing => "THING",
            Self::Set => "CELLS",
        }
    }
}

/// What is created and dropped, other than a Thing or a set. Only a queue has a schema.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Object {
    Secret,
    Mailer,
    Queue,
    Cron,
}

impl Object {
    /// For messages.
    pub fn noun(self) -> &'static str {
        match self {
            Self::Secret => "secret",
            Self::Mailer => "mailer",
            Self::Queue => "queue",
            Self::Cron => "cron",
        }
    }

    /// As statements spell it.
    pub fn keyword(self) -> &'static str {
        match self {
            Self::Secret => "SECRET",
            Self::Mailer => "MAILER",
            Self::Queue => "QUEUE",
            Self::Cron => "CRON",
        }
    }
}

/// A statement that returns no rows.
#[derive(Debug, Clone, PartialEq)]
pub enum Command {
    Create(Box<CreateThing>),
    Drop {
        kind: Kind,
        names: Vec<Name>,
        if_exists: bool,
        cascade: bool,
    },
    RefreshThing(Name),
    SteerThing(Name, Steering),
    /// The value is one string literal, not decoded, or a parameter such as `$1`.
    CreateSecret {
        name: Ident,
        if_exists: IfExists,
        value: Fragment,
    },
    CreateMailer(Box<CreateMailer>),
    CreateQueue(Box<CreateQueue>),
    CreateCron(Box<CreateCron>),
    DropObject {
        object: Object,
        names: Vec<Name>,
        if_exists: bool,
        cascade: bool,
    },
    /// Of a queue or a cron.
    SetPaused {
        object: Object,
        name: Name,
        paused: bool,
    },
    /// The channel is one string literal, not decoded.
    CreateLive {
        name: Name,
        if_exists: IfExists,
        channel: Option<Fragment>,
    },
    DropLive {
        names: Vec<Name>,
        if_exists: bool,
    },
    RetryJob(i64),
    CancelJob(i64),
    RetryQueue(Name),
    RunCron(Ident),
    /// About rules or a migration.
    Table(super::tables::TableCommand),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Steering {
    Pause,
    Resume,
    /// False for `LIVE`.
    Shadow(bool),
    /// Days of history. 0 turns it off.
    Keep(u32),
}

/// A statement that returns rows.
#[derive(Debug, Clone, PartialEq)]
pub enum Report {
    ShowThings,
    ShowThing {
        name: Name,
        keys: Option<Vec<Fragment>>,
        as_of: Option<Fragment>,
    },
    ShowHistory {
        name: Name,
        key: Fragment,
    },
    ShowThingActs(Name),
    /// `parameters` is the highest `$n` in them.
    WhatIf {
        statements: Vec<Fragment>,
        parameters: u16,
    },
    WaitThing {
        name: Name,
        since: Option<Fragment>,
        timeout: Option<Fragment>,
    },
    ExplainThing(Name),
    ShowSets,
    ShowSet {
        name: Name,
        filter: Filter,
    },
    Verify(Kind, Name),
    ShowObjects(Object),
    ShowQueue {
        name: Name,
        dead: bool,
    },
    ShowCronActs(Ident),
    ShowRules,
    ShowMigrations,
}

/// What follows `SHOW CELLS name`.
#[derive(Debug, Clone, PartialEq)]
pub enum Filter {
    None,
    Where(Fragment),
    Key(Fragment),
    Acts,
}

/// What a `CREATE` does when its name is taken.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum IfExists {
    Fail,
    Skip,
    Replace,
}

impl IfExists {
    pub const ALL: [Self; 3] = [Self::Fail, Self::Skip, Self::Replace];

    /// As `asql.create_secret` takes it.
    pub fn word(self) -> &'static str {
        match self {
            Self::Fail => "fail",
            Self::Skip => "skip",
            Self::Replace => "replace",
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct CreateThing {
    pub kind: Kind,
    pub name: Name,
    pub if_exists: IfExists,
    pub key: Ident,
    pub partition_by: Option<Ident>,
    pub reads: Vec<Name>,
    pub into: Option<Name>,
    /// One string literal, not decoded.
    pub time_zone: Option<Fragment>,
    /// One string literal, not decoded.
    pub every: Option<Fragment>,
    pub query: Spliced,
    pub keep_days: Option<u32>,
    pub no_data: bool,
    pub edges: Vec<OnEdge>,
    pub act_existing: bool,
}

/// `ON RISE` or `ON FALL` of a set, or `WHEN` of a Thing.
#[derive(Debug, Clone, PartialEq)]
pub struct OnEdge {
    pub rise: bool,
    /// One of the set's `BIT` cells, or the label of the condition.
    pub bit: Ident,
    pub condition: Option<Fragment>,
    pub action: WrittenAction,
    pub shadow: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct WrittenAction {
    pub action: Action,
    /// The action's own text. Unlike other fragments, it may hold semicolons, within parentheses.
    pub source: Fragment,
}

/// Apart from the statements of `DO`, each fragment is one string literal, not decoded.
#[derive(Debug, Clone, PartialEq)]
pub enum Action {
    /// No profile means `CURRENT_USER`.
    Do {
        statements: Vec<Fragment>,
        profile: Option<Ident>,
    },
    Notify {
        url: Fragment,
        headers: Vec<Fragment>,
        body: Option<Fragment>,
        signed_with: Option<Ident>,
    },
    Mail {
        mailer: Ident,
        to: Fragment,
        cc: Option<Fragment>,
        reply_to: Option<Fragment>,
        subject: Fragment,
        body: Fragment,
        html: Option<Fragment>,
    },
}

/// Each fragment, here and in the transport, is one string literal, not decoded.
#[derive(Debug, Clone, PartialEq)]
pub struct CreateMailer {
    pub name: Ident,
    pub if_exists: IfExists,
    pub from_name: Option<Fragment>,
    pub transport: Transport,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Transport {
    OAuth {
        provider: Fragment,
        account: Fragment,
    },
    Smtp {
        host: Fragment,
        port: Option<u16>,
        security: Option<Fragment>,
        /// The user, and the secret that holds the password.
        login: Option<(Fragment, Ident)>,
        from: Fragment,
    },
}

/// Both numbers are at least 1, and fit an `integer`.
#[derive(Debug, Clone, PartialEq)]
pub struct CreateQueue {
    pub name: Name,
    pub if_exists: IfExists,
    pub tries: Option<u32>,
    pub concurrency: Option<u32>,
    pub action: Option<WrittenAction>,
}

/// Each fragment is one string literal, not decoded.
#[derive(Debug, Clone, PartialEq)]
pub struct CreateCron {
    pub name: Ident,
    pub if_exists: IfExists,
    pub schedule: Fragment,
    pub time_zone: Option<Fragment>,
    pub action: WrittenAction,
}

/// An identifier as the catalog spells it: case-folded or unquoted, and cut to 63 bytes.
#[derive(Debug, Clone, PartialEq)]
pub struct Ident {
    pub text: String,
    pub offset: usize,
}

/// The name of a relation. It displays as a user would type it.
#[derive(Debug, Clone, PartialEq)]
pub struct Name {
    pub schema: Option<String>,
    pub name: String,
    pub offset: usize,
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(schema) = &self.schema {
            write!(f, "{}.", quote_ident_if_needed(schema))?;
        }
        f.write_str(&quote_ident_if_needed(&self.name))
    }
}

/// Source text left for PostgreSQL's parser. Its brackets balance, and it neither holds a semicolon
/// token nor ends in a comment, so it can be embedded in a larger statement.
#[derive(Debug, Clone, PartialEq)]
pub struct Fragment {
    pub text: String,
    pub offset: usize,
}
