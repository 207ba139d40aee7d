//! A SQL job's try is counted in the transaction that runs it, which a worker's death rolls back. So
//! each worker notes its job in a file first. The file is never flushed: it need only outlive a process.

use crate::jobs::board::{self, Work};
use crate::pg::xact;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

/// Within the data directory, and left out of base backups.
const DIRECTORY: &str = "pg_stat_tmp";

fn prefix() -> String {
    format!("asql.{}.", xact::database().to_u32())
}

pub struct Marker {
    path: PathBuf,
    file: File,
}

impl Marker {
    pub fn create() -> io::Result<Self> {
        let path = PathBuf::from(DIRECTORY).join(format!("{}{}", prefix(), std::process::id()));
        Ok(Self { file: File::create(&path)?, path })
    }

    /// Job 0 is none.
    pub fn note(&self, job: i64) -> io::Result<()> {
        self.file.write_all_at(&job.to_ne_bytes(), 0)
    }

    pub fn remove(self) -> io::Result<()> {
        fs::remove_file(self.path)
    }

    /// The jobs that workers died with. Each is given to one caller only.
    pub fn take_left_over() -> io::Result<Vec<i64>> {
        let files: Vec<_> = fs::read_dir(DIRECTORY)?.collect::<io::Result<_>>()?;
        let (seated, prefix) = (board::seated_processes(xact::database(), Work::Sql), prefix());
        let job = |file: fs::DirEntry| {
            file.file_name()
                .to_str()?
                .strip_prefix(&prefix)?
                .parse()
                .ok()
                .filter(|process| !seated.contains(process))?;
            let bytes = fs::read(file.path()).ok()?;
            fs::remove_file(file.path()).ok()?;
            Some(i64::from_ne_bytes(bytes.try_into().ok()?))
        };
        Ok(files.into_iter().filter_map(job).collect())
    }
}
