//! Captures the IR that Wasmtime logs, and forwards every other record to the host's logger.

use std::cell::{Cell, RefCell};
use std::fmt::Write;
use std::sync::{Mutex, OnceLock, PoisonError};

use anyhow::{Result, anyhow, ensure};
use log::{Level, LevelFilter, Log, Metadata, Record};

/// The module of Wasmtime's that logs the IR, and how that record starts.
const TRANSLATOR_TARGET: &str = "wasmtime_internal_cranelift::translate::func_translator";
const IR_PREFIX: &str = "translated Wasm to CLIF:\n";

static HOST_LOGGER: OnceLock<Box<dyn Log>> = OnceLock::new();

/// The number of compilations in progress, and the maximum level from before the first.
static CAPTURES: Mutex<(usize, LevelFilter)> = Mutex::new((0, LevelFilter::Off));

thread_local! {
    static IS_CAPTURING: Cell<bool> = const { Cell::new(false) };
    /// The translator's last record on this thread.
    static LAST_RECORD: RefCell<String> = const { RefCell::new(String::new()) };
}

/// Installs the host's `logger` with the maximum level `level`. Call it in place of
/// `log::set_boxed_logger` and `log::set_max_level`, since a process has only one logger.
///
/// With `env_logger`, that is `install_logger(env_logger::Logger::from_default_env(), level)`.
pub fn install_logger(logger: impl Log + 'static, level: LevelFilter) -> Result<()> {
    install_capturing_logger()?;
    (HOST_LOGGER.set(Box::new(logger))).map_err(|_| anyhow!("a logger is installed already"))?;
    let mut captures = CAPTURES.lock().unwrap_or_else(PoisonError::into_inner);
    captures.1 = level;
    if captures.0 == 0 {
        log::set_max_level(level);
    }
    Ok(())
}

pub(crate) fn install_capturing_logger() -> Result<()> {
    static IS_INSTALLED: OnceLock<bool> = OnceLock::new();
    ensure!(
        log::STATIC_MAX_LEVEL == LevelFilter::Trace,
        "the plugins read Wasmtime's trace log, which a `max_level` feature of the crate `log` removes"
    );
    ensure!(
        *IS_INSTALLED.get_or_init(|| log::set_logger(&CapturingLogger).is_ok()),
        "the plugins read Wasmtime's trace log, but the process has another logger; \
         install that one with `toycc_wasmtime::install_logger`"
    );
    Ok(())
}

/// Keeps trace records enabled until it is dropped.
pub(crate) struct Capture(());

impl Capture {
    pub fn begin() -> Self {
        let mut captures = CAPTURES.lock().unwrap_or_else(PoisonError::into_inner);
        if captures.0 == 0 {
            captures.1 = log::max_level();
            log::set_max_level(LevelFilter::Trace);
        }
        captures.0 += 1;
        Self(())
    }
}

impl Drop for Capture {
    fn drop(&mut self) {
        let mut captures = CAPTURES.lock().unwrap_or_else(PoisonError::into_inner);
        captures.0 -= 1;
        if captures.0 == 0 {
            log::set_max_level(captures.1);
        }
    }
}

/// Makes the calling thread keep the IR that Wasmtime logs on it.
pub(crate) fn capture_on_this_thread() {
    IS_CAPTURING.set(true);
}

/// Runs `work` on the IR that Wasmtime has logged on this thread since the last call, if any.
pub(crate) fn take_logged_ir<T>(work: impl FnOnce(&str) -> T) -> Option<T> {
    let mut record = LAST_RECORD.take();
    let result = record.strip_prefix(IR_PREFIX).map(work);
    record.clear();
    LAST_RECORD.set(record);
    result
}

struct CapturingLogger;

fn is_captured(metadata: &Metadata) -> bool {
    metadata.level() == Level::Trace && metadata.target() == TRANSLATOR_TARGET && IS_CAPTURING.get()
}

/// The host's logger, if its own maximum level admits `level`.
fn get_host_logger(level: Level) -> Option<&'static dyn Log> {
    let logger = HOST_LOGGER.get()?;
    let (capture_count, host_level) = *CAPTURES.lock().unwrap_or_else(PoisonError::into_inner);
    (capture_count == 0 || level <= host_level).then_some(&**logger)
}

impl Log for CapturingLogger {
    fn enabled(&self, metadata: &Metadata) -> bool {
        get_host_logger(metadata.level()).is_some_and(|logger| logger.enabled(metadata))
    }

    fn log(&self, record: &Record) {
        if is_captured(record.metadata()) {
            LAST_RECORD.with_borrow_mut(|text| {
                text.clear();
                write!(text, "{}", record.args()).expect("a string accepts any write");
            });
        }
        if let Some(logger) = get_host_logger(record.level()) {
            logger.log(record);
        }
    }

    fn flush(&self) {
        if let Some(logger) = HOST_LOGGER.get() {
            logger.flush();
        }
    }
}
