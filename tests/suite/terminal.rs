//! How toycc and toyprof behave in a shell: completions, colour, and the tools that read a program.

use crate::support::{Run, TestDirectory, get_repository_path, require_tool, skip_test};

#[test]
fn bash_completes_flags_and_their_values() {
    let directory = TestDirectory::new();
    for (before, word, offered) in [
        ("toycc ", "-dtim", "-dtimings -dtimings-precision"),
        ("toycc -emit ", "", "clif asm"),
        ("toycc -dgranularity=", "f", "file func"),
        ("toycc a.toy -fprofile=", "p", "paths"),
        // With nothing offered, bash goes on to the files.
        ("toycc -fprofile ", "p", ""),
    ] {
        let script = format!(
            "source <(toycc --completions bash)
             COMP_LINE='{before}{word}' COMP_POINT=${{#COMP_LINE}}
             _toycc toycc '{word}'
             echo \"${{COMPREPLY[*]}}\""
        );
        let printed = directory.create_shell_command(&script).succeeds().stdout;
        assert_eq!(printed.trim(), offered, "{before}{word}");
    }
}

#[test]
fn fish_completes_flags_and_their_values() {
    if !require_tool("fish") {
        return;
    }
    let directory = TestDirectory::new();
    for (line, offered) in [
        ("toycc -dgran", "-dgranularity\t"),
        ("toycc -emit c", "clif\t"),
        ("toycc -fprofile=pa", "-fprofile=paths\t"),
        ("toyprof ann", "annotate\t"),
    ] {
        let script = format!(
            "HOME=$PWD fish --no-config -c 'toycc --completions fish | source
             toyprof completions fish | source; complete -C \"{line}\"'"
        );
        let printed = directory.create_shell_command(&script).succeeds().stdout;
        assert!(printed.starts_with(offered), "{line}: {printed}");
    }
}

#[test]
fn zsh_completes_flags() {
    if !require_tool("zsh") {
        return;
    }
    let script = "toycc --completions zsh >_toycc
                  zsh -fc 'compadd() { print -l $@ }; PREFIX=-; source ./_toycc'";
    let printed = TestDirectory::new()
        .create_shell_command(script)
        .succeeds()
        .stdout;
    assert!(printed.contains("\n-fprofile=paths\n"), "{printed}");
}

#[test]
fn colour_is_only_for_a_terminal() {
    if !require_tool("script") {
        return;
    }
    let directory = TestDirectory::new();
    directory.write("bad.toy", "int main(void) { return x; }\n");
    directory.write("p.toy", "int main(void) { return 0; }\n");
    directory
        .create_shell_command("toycc -fprofile p.toy && ./p")
        .succeeds();
    for command in [
        "toycc bad.toy",
        "toycc -unknown",
        "toyprof annotate p.toyprof",
        "toyprof show absent",
    ] {
        let on_terminal = format!("script -qc '{command}' /dev/null");
        for (script, coloured) in [
            (format!("{command} 2>&1"), false),
            (format!("NO_COLOR=1 TERM=xterm {on_terminal}"), false),
            (format!("NO_COLOR= TERM=dumb {on_terminal}"), false),
            (format!("NO_COLOR= TERM=xterm {on_terminal}"), true),
        ] {
            // Under CI every terminal is taken to have colour.
            let printed = directory
                .create_shell_command(&script)
                .env_remove("CI")
                .run()
                .stdout;
            assert_eq!(printed.contains('\x1b'), coloured, "{script}: {printed}");
        }
    }
}

#[test]
fn perf_names_toy_functions_and_unwinds_through_them() {
    if !require_tool("perf") {
        return;
    }
    let directory = TestDirectory::new();
    let record = "HOME=$PWD perf record -q -N -e cpu-clock:u";
    if !directory
        .create_shell_command(&format!("{record} true"))
        .run()
        .status
        .success()
    {
        return skip_test("perf_event_open is not permitted");
    }
    let source = get_repository_path("examples/fib.toy");
    directory.toycc().arg("-O0").arg(source).succeeds();
    let through = regex::Regex::new(r" fib\n.* fib\n.* run\n.* main\n").unwrap();
    for method in ["fp", "dwarf"] {
        let script =
            format!("{record} -F 500 --call-graph {method} ./fib 35; perf script -F ip,sym");
        let stacks = directory.create_shell_command(&script).succeeds().stdout;
        assert!(through.is_match(&stacks), "{method}: {stacks:.2000}");
    }
}
