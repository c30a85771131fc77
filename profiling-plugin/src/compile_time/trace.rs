//! `-ftime-trace`: every span in Chrome's JSON format, which Perfetto opens.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::PathBuf;
use std::time::{Instant, SystemTime};

use serde_json::json;
use toycc_hooks::{
    Console, Flag, FunctionEnd, Needs, Outcome, Plugin, Result, Span, companion_path,
};

const FLAGS: &[Flag] = &[Flag::optional(
    "-ftime-trace",
    "FILE",
    "Write a trace for Perfetto to OUT.json",
)];

#[derive(Default)]
pub struct Tracer {
    /// When the trace was asked for.
    began: Option<(Instant, SystemTime)>,
    path: Option<PathBuf>,
    /// Each event, with a comma after it.
    events: Vec<u8>,
    threads: BTreeSet<u32>,
}

impl Tracer {
    fn add(&mut self, name: &str, detail: Option<&str>, span: &Span) -> Result<()> {
        // Spans must nest exactly, and whole microseconds survive a reader's floating point.
        let epoch = self.began.map_or(span.start, |(began, _)| began);
        let microseconds = |time: Instant| (time - epoch).as_micros() as u64;
        let (start, end) = (
            microseconds(span.start),
            microseconds(span.start + span.cost.wall),
        );
        let (out, thread) = (&mut self.events, span.thread);
        write!(
            out,
            r#"{{"ph":"X","pid":1,"tid":{thread},"ts":{start},"dur":{},"name":"#,
            end - start
        )?;
        serde_json::to_writer(&mut *out, name)?;
        if let Some(detail) = detail {
            write!(out, r#","args":{}"#, json!({ "detail": detail }))?;
        }
        out.extend(b"},\n");
        self.threads.insert(thread);
        Ok(())
    }
}

impl Plugin for Tracer {
    type State = ();

    fn name(&self) -> &'static str {
        "trace"
    }

    fn flags(&self) -> &'static [Flag] {
        FLAGS
    }

    fn set_flag(&mut self, _: &str, path: Option<&str>) -> Result<()> {
        self.began = Some((Instant::now(), SystemTime::now()));
        self.path = path.map(PathBuf::from);
        Ok(())
    }

    fn needs(&self) -> Needs {
        self.began.map_or(Needs::empty(), |_| Needs::TIME)
    }

    fn after_phase(&mut self, span: &Span, _: Outcome) {
        self.add(&span.name, None, span)
            .expect("writing to memory cannot fail");
    }

    fn end_function(&mut self, (): (), end: &mut FunctionEnd) -> Result<()> {
        let function = &end.function.name;
        end.spans.iter().try_for_each(|span| match span.depth {
            0 => self.add(&format!("function={function}"), Some(function), span),
            _ => self.add(&span.name, None, span),
        })
    }

    fn report(&mut self, console: &mut Console) -> Result<()> {
        let path = self
            .path
            .clone()
            .unwrap_or_else(|| companion_path(console.output, ".json"));
        let began = self
            .began
            .and_then(|(_, began)| began.duration_since(SystemTime::UNIX_EPOCH).ok());
        let label = |what: &str, thread: u32, name: String| json!({ "ph": "M", "pid": 1, "tid": thread, "name": what, "args": { "name": name } });
        toyprof_data::atomic_file::write_file(&path, |out| {
            out.write_all(b"{\"traceEvents\":[\n")?;
            out.write_all(&self.events)?;
            for &thread in &self.threads {
                let name = if thread == 0 {
                    "main".to_owned()
                } else {
                    format!("worker {thread}")
                };
                writeln!(out, "{},", label("thread_name", thread, name))?;
            }
            let process = label("process_name", 0, console.output.display().to_string());
            Ok(writeln!(
                out,
                "{process}\n],\"beginningOfTime\":{}}}",
                began.unwrap_or_default().as_micros()
            )?)
        })
    }
}
