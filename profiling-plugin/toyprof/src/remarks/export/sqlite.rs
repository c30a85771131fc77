//! Remarks as an SQLite database, with the tables `remarks` and `args`.

use std::io::{self, Write};

use anyhow::{Context, Result};
use rusqlite::types::Value;
use rusqlite::{Connection, params};

use super::Row;
use crate::remarks::identity::Seen;
use crate::remarks::store::Batch;
use crate::remarks::{Duplicates, Selection};

// Nobody sees the file until it is complete, so it needs no journal.
const SCHEMA: &str = "
PRAGMA journal_mode = OFF;
PRAGMA synchronous = OFF;
BEGIN;
CREATE TABLE remarks (
    id INTEGER PRIMARY KEY, kind TEXT NOT NULL, pass TEXT NOT NULL, name TEXT NOT NULL,
    file TEXT, line INTEGER, col INTEGER, function TEXT NOT NULL, demangled TEXT NOT NULL,
    hotness INTEGER, added INTEGER, message TEXT NOT NULL
);
CREATE TABLE args (
    remark_id INTEGER NOT NULL REFERENCES remarks, position INTEGER NOT NULL,
    key TEXT NOT NULL, value TEXT NOT NULL, file TEXT, line INTEGER, col INTEGER,
    PRIMARY KEY (remark_id, position)
) WITHOUT ROWID;";

impl Selection<'_> {
    /// Writes a database of the remarks. It is built in a temporary file first.
    pub fn write_sqlite(&self, duplicates: Duplicates, out: &mut dyn Write) -> Result<()> {
        const FAILED: &str = "cannot build the database in the temporary directory; see TMPDIR";
        let mut temporary = tempfile::NamedTempFile::new().context(FAILED)?;
        let database = Connection::open(temporary.path()).context(FAILED)?;
        database.execute_batch(SCHEMA).context(FAILED)?;
        let mut inserter = Inserter::new(&database).context(FAILED)?;
        let (mut seen, mut id) = (Seen::default(), 0);
        self.pipe_remarks(Batch::add, |batch| {
            for (remark, identity) in batch.store.iter().zip(batch.identities) {
                if duplicates == Duplicates::Keep || seen.insert(identity) {
                    id += 1;
                    inserter.insert(id, &Row::new(&remark)).context(FAILED)?;
                }
            }
            Ok(())
        })?;
        database.execute_batch("COMMIT").context(FAILED)?;
        io::copy(&mut temporary, out)?;
        Ok(())
    }
}

struct Inserter<'a> {
    remarks: rusqlite::Statement<'a>,
    args: rusqlite::Statement<'a>,
}

impl<'a> Inserter<'a> {
    fn new(database: &'a Connection) -> rusqlite::Result<Self> {
        Ok(Self {
            remarks: database.prepare("INSERT INTO remarks VALUES (?,?,?,?,?,?,?,?,?,?,?,?)")?,
            args: database.prepare("INSERT INTO args VALUES (?,?,?,?,?,?,?)")?,
        })
    }

    fn insert(&mut self, id: i64, row: &Row) -> rusqlite::Result<()> {
        // SQLite's integers are signed.
        let hotness = (row.hotness)
            .map(|count| i64::try_from(count).map_or(Value::Real(count as f64), Value::Integer));
        self.remarks.execute(params![
            id,
            row.kind,
            row.pass,
            row.name,
            row.place.file,
            row.place.line,
            row.place.col,
            row.function,
            row.demangled,
            hotness,
            row.added,
            row.message,
        ])?;
        for (position, arg) in (1..).zip(&row.args) {
            let place = arg.place.as_ref();
            let (file, line, col) = place.map_or((None, None, None), |place| {
                (place.file, place.line, place.col)
            });
            self.args
                .execute(params![id, position, arg.key, arg.value, file, line, col])?;
        }
        Ok(())
    }
}
