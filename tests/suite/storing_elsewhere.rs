//! A run is kept when its path is shared, missing or not writable.

use crate::support::{Run, TestDirectory};

/// Runs `script` after building the programs `a` and `b`. In it, `runs FILE` prints the number of
/// runs in a profile, and `$user` runs a command without root's privileges.
fn run_script(script: &str) -> String {
    let directory = TestDirectory::new();
    directory.write(
        "a.toy",
        "#include <stdio.h>\nint main(void) { return puts(\"hello\") < 0; }",
    );
    directory.write("b.toy", "int main(void) { return 0; }");
    let prelude = r#"toycc -fprofile a.toy && toycc -fprofile b.toy && chmod 777 .
        runs() { toyprof export --format lcov "$1" | sed -n 's/FNDA:\(.*\),main/\1/p'; }
        user=; [ "$(id -u)" != 0 ] || user='setpriv --reuid=65534'"#;
    (directory
        .create_shell_command(&format!("{prelude}\n{script}"))
        .succeeds())
    .stdout
}

#[test]
fn directories_are_created_and_placeholders_expanded() {
    let script = r#"(umask 777; for run in 1 2; do TMPDIR=$PWD/t TOYPROF_FILE=%t/%h/%m-%4m.p $user ./b; done)
        runs t/"$(uname -n)"/????????????????-????????????????.p
        toyprof export --format csv t/*/*.p -o x/y/z.csv && toycc -c b.toy -o u/v/b.o && ls x/y u/v"#;
    assert_eq!(run_script(script), "2\nu/v:\nb.o\n\nx/y:\nz.csv\n");
}

#[test]
fn programs_that_share_a_path_each_add_to_their_own_file() {
    let script = "for program in a b a b a; do TOYPROF_FILE=all.toyprof ./$program >/dev/null; done
        runs all.toyprof; runs all.*.toyprof; ls all* | wc -l";
    assert_eq!(run_script(script), "3\n2\n2\n");
}

#[test]
fn a_read_only_file_or_directory_loses_no_run() {
    let script = "mkdir -m 777 d t && export TMPDIR=$PWD/t
        $user ./b && chmod 444 b.toyprof && $user ./b && $user ./b && runs b.toyprof && runs b.*.toyprof
        TOYPROF_FILE=d/old $user ./b && chmod 555 d
        TOYPROF_FILE=d/old $user ./b; TOYPROF_FILE=d/new $user ./b; chmod 777 d
        runs d/old; runs t/new.*.toyprof";
    assert_eq!(run_script(script), "1\n2\n2\n1\n");
}

#[test]
fn a_profile_on_standard_output_follows_the_programs_own() {
    let script =
        "TOYPROF_FILE=/dev/stdout ./a >out; head -n 1 out; tail -c +7 out >rest; runs rest";
    assert_eq!(run_script(script), "hello\n1\n");
}
