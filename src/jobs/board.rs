//! When each database next has work of each kind, and which workers sit there. A commit posts here
//! after the fact, and wakes an idle worker itself; only where there is none does it wake the launcher.

use crate::catalog::Action;
use crate::pg::builtin::Timestamp;
use crate::pg::local::Local;
use crate::pg::shared::{Locked, Shared};
use crate::pg::xact::{self, Event};
use crate::pg::{Oid, process};

const MOST_DATABASES: usize = 4096;
const KINDS: usize = 4;
const MOST_SEATS: usize = 64;
pub const NEVER: Timestamp = Timestamp::MAX;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum Work {
    /// Loading sets and refreshing Things.
    Upkeep,
    /// Webhooks, mail and the cron clock, none of which waits for SQL.
    Delivery,
    Sql,
    /// Building resumed Things.
    Build,
}

impl Work {
    pub const ALL: [Self; KINDS] = [Self::Upkeep, Self::Delivery, Self::Sql, Self::Build];

    pub fn of(action: &Action) -> Self {
        if action.is_sql() { Self::Sql } else { Self::Delivery }
    }
}

#[derive(Clone, Copy)]
struct Seat {
    /// 0 while the seat is free.
    process: i32,
    backend: usize,
    database: Oid,
    work: Work,
    is_idle: bool,
    /// The SQL job that it is running, or 0.
    job: i64,
    /// The hash of the channel that it is working through, or 0.
    channel: i64,
    /// That channel's.
    owner: Oid,
    /// The lowest and highest id of the jobs that it means to run.
    batch: Option<[i64; 2]>,
}

struct Board {
    /// Only the first `count` are in use.
    due: [(Oid, [Timestamp; KINDS]); MOST_DATABASES],
    count: usize,
    seats: [Seat; MOST_SEATS],
    /// Work is waiting for a worker's place.
    is_crowded: bool,
    /// How many workers have gone without leaving their seats.
    deaths: u64,
}

crate::plain_data!(Board);

static BOARD: Shared<Locked<Board>> = Shared::new(c"asql board", || 1);
static AT_COMMIT: Local<[Option<Timestamp>; KINDS]> = Local::new();

pub fn init() {
    BOARD.request();
}

fn with_board<T>(work: impl FnOnce(&mut Board) -> T) -> T {
    work(&mut BOARD.get()[0].write())
}

impl Board {
    fn due(&mut self, database: Oid) -> Option<&mut [Timestamp; KINDS]> {
        let used = &self.due[..self.count];
        let at = used
            .iter()
            .position(|entry| entry.0 == database)
            .or_else(|| used.iter().position(|entry| entry.1 == [NEVER; KINDS]))
            .unwrap_or(self.count);
        let entry = self.due.get_mut(at)?;
        if entry.0 != database {
            *entry = (database, [NEVER; KINDS]);
        }
        self.count = self.count.max(at + 1);
        Some(&mut entry.1)
    }

    fn seats(&self, database: Oid) -> impl Iterator<Item = &Seat> {
        self.seats.iter().filter(move |seat| seat.process != 0 && seat.database == database)
    }
}

pub fn post(database: Oid, work: Work, time: Timestamp) {
    let listener = with_board(|board| {
        let due = &mut board.due(database)?[work as usize];
        (time < std::mem::replace(due, time.min(*due))).then(|| {
            // Only SQL can use a second worker, when the first is busy.
            board
                .seats(database)
                .find(|seat| seat.work == work && (seat.is_idle || work != Work::Sql))
                .map(|seat| seat.backend)
        })
    });
    match listener {
        Some(Some(backend)) => process::wake(backend),
        Some(None) => crate::resident::wake_launcher(),
        None => {}
    }
}

/// 0 stands for at once.
pub fn post_at_commit(work: Work, time: Timestamp) {
    AT_COMMIT.with(|all| all[work as usize] = Some(all[work as usize].map_or(time, |earlier| earlier.min(time))));
}

pub fn on_transaction_event(event: Event) {
    if matches!(event, Event::Committed | Event::Ended) {
        let times =
            Work::ALL.into_iter().zip(AT_COMMIT.with(std::mem::take)).filter(|_| matches!(event, Event::Committed));
        times.for_each(|(work, time)| time.into_iter().for_each(|time| post(xact::database(), work, time)));
    }
}

/// What no seated worker will take up, with when it is due.
pub fn unattended() -> Vec<(Oid, Work, Timestamp)> {
    with_board(|board| {
        let all = board.due[..board.count]
            .iter()
            .flat_map(|&(database, times)| Work::ALL.map(|work| (database, work, times[work as usize])));
        all.filter(|&(database, work, time)| {
            time != NEVER && !board.seats(database).any(|seat| seat.work == work && (seat.is_idle || work != Work::Sql))
        })
        .collect()
    })
}

/// While it is crowded, workers leave when they are idle or have had their turn.
pub fn set_crowded(is_crowded: bool) {
    let seated: Vec<usize> = with_board(|board| {
        let became = !std::mem::replace(&mut board.is_crowded, is_crowded) && is_crowded;
        board.seats.iter().filter(|seat| became && seat.process != 0).map(|seat| seat.backend).collect()
    });
    seated.into_iter().for_each(process::wake);
}

pub fn forget_database(database: Oid) {
    with_board(|board| board.due(database).into_iter().for_each(|due| *due = [NEVER; KINDS]));
}

/// Frees the seats of workers that did not leave in good order. The pause keeps one that dies each
/// time from being restarted without end.
pub fn evict_gone() {
    const PAUSE: Timestamp = 500_000;
    let seats = with_board(|board| board.seats);
    for (at, seat) in seats.iter().enumerate().filter(|(_, seat)| seat.process != 0 && !process::is_alive(seat.process))
    {
        let evict = |board: &mut Board| {
            (board.seats[at].process == seat.process)
                .then(|| (board.seats[at].process, board.deaths) = (0, board.deaths + 1))
        };
        with_board(evict).into_iter().for_each(|()| post(seat.database, seat.work, xact::wall_clock() + PAUSE));
    }
}

pub fn deaths() -> u64 {
    with_board(|board| board.deaths)
}

pub fn seated_processes(database: Oid, work: Work) -> Vec<i32> {
    with_board(|board| board.seats(database).filter(|seat| seat.work == work).map(|seat| seat.process).collect())
}

pub fn running_jobs() -> Vec<i64> {
    with_board(|board| board.seats(xact::database()).map(|seat| seat.job).filter(|&job| job != 0).collect())
}

/// Cancels the job's statement, if another process is running it.
pub fn interrupt(job: i64) {
    let is_running_it = |seat: &&Seat| seat.job == job && seat.process != std::process::id() as i32;
    with_board(|board| {
        board.seats(xact::database()).filter(is_running_it).for_each(|seat| process::cancel(seat.process))
    });
}

/// How many workers there may be at once.
pub fn places() -> usize {
    // This launcher, that of logical replication, and one for a parallel query.
    process::most_workers().saturating_sub(3).clamp(2, MOST_SEATS)
}

/// The rest are kept, so that slow SQL delays no webhook, mail or Thing.
pub fn places_for_sql() -> usize {
    places().saturating_sub(2).max(1)
}

/// A worker's place.
pub struct Sitting {
    seat: usize,
    work: Work,
}

impl Sitting {
    /// `None` if there is no room, or no need for a second worker of this kind.
    pub fn new(work: Work) -> Option<Self> {
        let own = Seat {
            process: std::process::id() as i32,
            backend: process::own_number(),
            database: xact::database(),
            work,
            is_idle: false,
            job: 0,
            channel: 0,
            owner: Oid::INVALID,
            batch: None,
        };
        with_board(|board| {
            let is_needed = work == Work::Sql || board.seats(own.database).all(|seat| seat.work != work);
            let seat = board.seats.iter().position(|seat| seat.process == 0).filter(|_| is_needed)?;
            board.seats[seat] = own;
            Some(Self { seat, work })
        })
    }

    /// The worker now answers for all that was posted: it must look, and post again what it leaves.
    pub fn take_over(&self) {
        with_board(|board| {
            board.seats[self.seat].is_idle = false;
            board.due(xact::database()).into_iter().for_each(|due| due[self.work as usize] = NEVER);
        });
    }

    /// Says when work is next due, and whether others are waiting for a place.
    pub fn rest(&self) -> (Timestamp, bool) {
        with_board(|board| {
            board.seats[self.seat].is_idle = true;
            (board.due(xact::database()).map_or(NEVER, |due| due[self.work as usize]), board.is_crowded)
        })
    }

    pub fn is_crowded(&self) -> bool {
        with_board(|board| board.is_crowded)
    }

    /// False if the channel, or its owner on the whole server, has as many workers as it may.
    pub fn enter(&self, (channel, concurrency): (i64, usize), (owner, share): (Oid, usize)) -> bool {
        with_board(|board| {
            let owned = board.seats.iter().filter(|seat| seat.process != 0 && seat.channel != 0 && seat.owner == owner);
            let has_room = owned.count() < share
                && board.seats(xact::database()).filter(|seat| seat.channel == channel).count() < concurrency;
            has_room
                .then(|| (board.seats[self.seat].channel, board.seats[self.seat].owner) = (channel, owner))
                .is_some()
        })
    }

    /// Those of the other workers in its channel. They are only hints, which save looking at a job twice.
    pub fn other_batches(&self) -> Vec<[i64; 2]> {
        with_board(|board| {
            board.seats[self.seat].batch = None;
            board
                .seats(xact::database())
                .filter(|seat| seat.channel == board.seats[self.seat].channel)
                .filter_map(|seat| seat.batch)
                .collect()
        })
    }

    pub fn announce(&self, ids: &[i64]) {
        let bounds = ids.iter().min().zip(ids.iter().max()).map(|(&low, &high)| [low, high]);
        with_board(|board| board.seats[self.seat].batch = bounds);
    }

    /// False if another worker has the job, or may have died with it since `deaths` was read.
    pub fn take(&self, job: i64, deaths: u64) -> bool {
        with_board(|board| {
            let is_free = board.deaths == deaths && board.seats(xact::database()).all(|seat| seat.job != job);
            board.seats[self.seat].job = if is_free { job } else { 0 };
            is_free
        })
    }

    pub fn put_down(&self) {
        with_board(|board| (board.seats[self.seat].job, board.seats[self.seat].channel) = (0, 0));
    }

    pub fn leave(self) {
        with_board(|board| board.seats[self.seat].process = 0);
    }
}
