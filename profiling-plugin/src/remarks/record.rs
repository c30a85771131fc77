//! Turns a remark into a record of LLVM's format, and a record into a line for the terminal.

use std::borrow::Cow;
use std::fmt::Write;

use toycc_hooks::source::{Place, SourceProgram};
use toycc_hooks::{Remark, RemarkKind};
use toyprof_data::display::format_grouped;
use toyprof_data::remarks::{Arg, Kind, Location, Remark as Record};

use super::spills::TOTAL_KEYS;

/// The function into which a remark's code was inlined; it links to the call.
const INLINED_INTO: &str = "InlinedInto";

pub fn create_record<'a>(
    remark: &'a Remark,
    function: &'a str,
    program: Option<&'a SourceProgram>,
) -> Record<'a> {
    let locate = |place: Option<Place>| {
        let (place, program) = place.zip(program)?;
        let path = program.files[place.file].path.to_string_lossy();
        Some(Location::new(path, place.line, place.column))
    };
    let kind = match remark.kind {
        RemarkKind::Passed => Kind::Passed,
        RemarkKind::Missed => Kind::Missed,
        RemarkKind::Analysis => Kind::Analysis,
    };
    let link = |key, value: &'a str, place| Arg {
        location: locate(place),
        ..Arg::new(key, value)
    };
    let arguments = remark.arguments.iter();
    let mut args: Vec<_> = arguments
        .map(|it| link(it.key, &it.value, it.place))
        .collect();
    if let Some((innermost, program)) = remark.inlined_at.first().zip(program) {
        let name = |id| program.functions[id].name.as_str();
        args.extend([
            Arg::text("; in `"),
            Arg::new("InlinedFrom", name(innermost.callee)),
        ]);
        for call in &remark.inlined_at {
            let caller = link(INLINED_INTO, name(call.caller), Some(call.place));
            args.extend([Arg::text("`, inlined into `"), caller]);
        }
        args.push(Arg::text("`"));
    }
    let mut record = Record {
        location: locate(remark.location.map(|location| location.place)),
        hotness: remark.hotness.map(|weight| weight.count.round() as u64),
        args,
        ..Record::new(kind, remark.pass, remark.name, function)
    };
    if remark.hotness.is_some_and(|weight| !weight.is_exact) {
        record.mark_inexact();
    }
    record
}

/// A copy that outlives its function.
pub fn to_owned_record(record: Record) -> Record<'static> {
    let own = |text: Cow<str>| Cow::Owned(text.into_owned());
    let place = |it: Location| Location::new(own(it.file), it.line, it.column);
    let arg = |it: Arg| Arg {
        location: it.location.map(place),
        ..Arg::new(own(it.key), own(it.value))
    };
    Record {
        location: record.location.map(place),
        hotness: record.hotness,
        args: record.args.into_iter().map(arg).collect(),
        ..Record::new(
            record.kind,
            own(record.pass),
            own(record.name),
            own(record.function),
        )
    }
}

pub fn format_line(record: &Record, is_exact: bool, flag: &str) -> String {
    let mut line = match &record.location {
        Some(location) => format!("{location}: remark: "),
        None => format!("{}: remark: ", record.function),
    };
    let mut inlined_at = None;
    for arg in &record.args {
        let is_count = TOTAL_KEYS.contains(&&*arg.key) || arg.key.ends_with("Count");
        let text = match arg.value.parse() {
            Ok(count) if is_count && record.pass == super::spills::PASS => {
                format_grouped(count).into()
            }
            _ => Cow::from(&*arg.value),
        };
        // The place of a call goes after the quote that closes its caller's name.
        match inlined_at.take().zip(text.strip_prefix('`')) {
            Some((call, rest)) => _ = write!(line, "` at {call}{rest}"),
            None => line += &text,
        }
        inlined_at = arg.location.as_ref().filter(|_| arg.key == INLINED_INTO);
    }
    if let Some(count) = record
        .hotness
        .filter(|_| record.arg(TOTAL_KEYS[0]).is_none())
    {
        let about = if is_exact { "" } else { "about " };
        _ = write!(line, " (hotness: {about}{})", format_grouped(count));
    }
    line + &format!(" [{flag}={}]", record.pass)
}
