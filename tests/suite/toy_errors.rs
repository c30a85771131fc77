//! What toycc says about programs that are wrong, outside Toy, or absurd.

use std::{env, fs};

use crate::language::list_directory;
use crate::support::{Run, TestDirectory, get_repository_path};

/// Compares text with a file of the repository, which `TOYCC_ACCEPT=1` rewrites first.
pub fn expect_file(path: &std::path::Path, text: &str) {
    if env::var_os("TOYCC_ACCEPT").is_some() {
        fs::write(path, text).unwrap();
    }
    assert_eq!(text, fs::read_to_string(path).unwrap(), "{path:?}");
}

/// Each `tests/errors/NAME.toy` must print `NAME.stderr`.
#[test]
fn errors_read_as_expected() {
    for source in list_directory("tests/errors")
        .iter()
        .filter(|path| path.extension().unwrap() == "toy")
    {
        let (directory, name) = (TestDirectory::new(), source.file_name().unwrap());
        let output = directory.join("out.o");
        let mut command = directory.toycc();
        command
            .current_dir(get_repository_path("tests/errors"))
            .arg("-c")
            .arg(name)
            .arg("-o")
            .arg(&output);
        let is_out = name.to_str().unwrap().starts_with("out_");
        let printed = command
            .fails_with(if is_out {
                "is not part of Toy"
            } else {
                "error: "
            })
            .stderr;
        assert!(!output.exists());
        expect_file(&source.with_extension("stderr"), &printed);
    }
}

#[test]
fn absurd_nesting_is_rejected() {
    let deep = |text: &str| text.repeat(20_000);
    let body = |text: String| format!("int f(int); int *p; int main(void) {{ int x; {text}; }}");
    let doubling: String = (0..40)
        .map(|n| format!("#define M{} M{n} M{n}\n", n + 1))
        .collect();
    let chain: String = (0..2000)
        .map(|n| format!("typedef T{n} *T{};\n", n + 1))
        .collect();
    let sources = [
        (body(deep("(")), "nests"),
        (body(deep("{")), "nests"),
        (body(deep("if (x) ")), "nests"),
        (body(deep("do ")), "nests"),
        (body(deep("- ")), "nests"),
        (body(deep("(int)")), "nests"),
        (body(deep("x = ")), "nests"),
        (body(deep("x ? 1 : ")), "nests"),
        (body(deep("f(")), "nests"),
        (body(deep("p[")), "nests"),
        (body(deep("sizeof ")), "nests"),
        (format!("int {}x;", deep("*")), "nests"),
        (format!("int x{};", deep("[1]")), "nests"),
        (format!("int x = {}", deep("{")), "nests"),
        (deep("struct { "), "nests"),
        (deep("int f("), "nests"),
        (format!("typedef int T0;\n{chain}"), "nests"),
        (format!("{doubling}M40"), "too many tokens"),
    ];
    let directory = TestDirectory::new();
    for (source, message) in sources {
        directory.write("p.toy", source);
        let printed = directory
            .create_shell_command("ulimit -v 400000; toycc -c p.toy")
            .fails_with(message)
            .stderr;
        assert!(printed.len() < 1000, "a long line is shown in part");
    }
}

#[test]
fn long_chains_are_not_nesting() {
    let each = |item: &dyn Fn(usize) -> String| (1..3000).map(item).collect::<String>();
    let source = format!(
        "int main(int x, char **unused) {{ x = 0{}; if (x < 0) x = 0; {} switch (x) {{ {} x++; }} \
         return x{} ? x - 2958 : 0; }}",
        each(&|_| " + x".to_owned()),
        each(&|n| format!("else if (x == -{n}) x = {n};")),
        each(&|n| format!("case {n}:")),
        each(&|n| format!(" && x != {n}")),
    );
    let directory = TestDirectory::new();
    directory.write("p.toy", source);
    assert_eq!(
        directory
            .toycc()
            .args(["-O0", "p.toy", "-run"])
            .run()
            .status
            .code(),
        Some(42)
    );
}

#[test]
fn a_file_as_editors_save_it_compiles_the_same() {
    let clean = fs::read_to_string(get_repository_path("tests/programs/library.toy")).unwrap();
    let directory = TestDirectory::new();
    let object = |text: &[u8]| {
        directory.write("é x/p.toy", text);
        directory
            .toycc()
            .args(["-c", "é x/p.toy", "-o", "p.o"])
            .succeeds();
        fs::read(directory.join("p.o")).unwrap()
    };
    let saved = format!("\u{feff}{}", clean.trim_end().replace('\n', "\r\n"));
    assert!(object(clean.as_bytes()) == object(saved.as_bytes()));
    assert!(object(clean.as_bytes()) == object(clean.replace('\n', "\r").as_bytes()));
    directory.write("latin.toy", b"int x;\n// caf\xe9\n");
    directory
        .toycc()
        .args(["-c", "latin.toy"])
        .fails_with("latin.toy:2:7");
}

#[test]
fn two_files_cannot_define_one_name() {
    let directory = TestDirectory::new();
    directory.write(
        "a.toy",
        "int shared = 1;\nint main(void) { return shared; }\n",
    );
    directory.write("b.toy", "\nint shared;\n");
    let printed = directory
        .toycc()
        .args(["a.toy", "b.toy"])
        .fails_with("`shared` is defined twice")
        .stderr;
    assert!(
        printed.contains("b.toy:2:5") && printed.contains("a.toy:1:5"),
        "{printed}"
    );
}
