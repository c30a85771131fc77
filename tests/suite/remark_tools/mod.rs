//! `toyprof remarks` and `toyprof html`, and the samples that their tests share.

mod browser;
mod diff;
mod oracle;
mod profile_report;
mod reader;
mod tools;
mod view;

use std::path::Path;
use std::process::Command;

use toyprof::remarks::{Arg, Kind, Location, Remark};

use crate::support::{Run, TestDirectory, get_repository_path, require_tool, skip_test};

/// A remark in `function`, at `place`: `FILE:LINE:COLUMN`, or nothing.
fn create_remark(
    kind: Kind,
    pass: &str,
    function: &str,
    place: &str,
    message: &str,
) -> Remark<'static> {
    let mut remark = Remark::new(kind, pass.to_owned(), "Name", function.to_owned());
    if let [column, line, file] = place.rsplitn(3, ':').collect::<Vec<_>>()[..] {
        remark.location = Some(Location::new(
            file.to_owned(),
            line.parse().unwrap(),
            column.parse().unwrap(),
        ));
    }
    remark.args.push(Arg::text(message.to_owned()));
    remark
}

fn with_hotness(hotness: u64, remark: Remark<'static>) -> Remark<'static> {
    Remark {
        hotness: Some(hotness),
        ..remark
    }
}

fn format_yaml(remarks: &[Remark]) -> String {
    let mut text = String::new();
    remarks
        .iter()
        .for_each(|remark| remark.write_yaml(&mut text));
    text
}

impl TestDirectory {
    fn create_remarks_command(&self, arguments: &str) -> Command {
        let mut command = self.toyprof();
        command.arg("remarks").args(arguments.split(' '));
        command
    }

    /// One of LLVM's scripts, if they are installed.
    pub fn llvm_script(&self, name: &str) -> Option<Command> {
        let script = Path::new("/usr/lib/llvm-19/share/opt-viewer").join(name);
        if !script.exists() {
            skip_test("needs llvm-19-tools");
            return None;
        }
        let mut command = self.create_command("/usr/bin/python3");
        command.arg(script).args(["-n", "-j1"]);
        Some(command)
    }

    /// Has clang write `OUTPUT.opt.yaml` for `source`, if it is installed.
    #[must_use]
    fn clang_remarks(&self, source: &str, level: &str, output: &str) -> bool {
        if !require_tool("clang-19") {
            return false;
        }
        let mut clang = self.create_command("clang-19");
        clang.args([
            level,
            "-g",
            "-w",
            "-fsave-optimization-record",
            "-c",
            source,
            "-o",
        ]);
        clang.arg(format!("{output}.o")).succeeds();
        true
    }

    fn copy_example(&self, example: &str, name: &str) {
        self.write(
            name,
            std::fs::read(get_repository_path("examples").join(example)).unwrap(),
        );
    }
}
