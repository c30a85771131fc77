//! Flags in the style of gcc and OCaml, long words behind one dash, read against a table that the
//! compiler and its plugins put together at run time.

use std::ffi::OsString;

use anyhow::{anyhow, bail};

use crate::Result;

/// A flag that a compiler or a plugin declares.
///
/// ```
/// use toycc_hooks::Flag;
///
/// const FLAGS: &[Flag] = &[
///     Flag::switch("-dtimings", "Print the time of each stage"),
///     Flag::optional("-fprofile", "MODE", "Count what the program executes"),
/// ];
/// assert_eq!(FLAGS[1].usage(), "-fprofile[=MODE]");
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Flag {
    /// The name, with its dash.
    pub name: &'static str,
    /// One line for `--help`.
    pub help: &'static str,
    placeholder: &'static str,
    form: Form,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Form {
    Switch,
    Separate,
    Joined,
    Optional,
    Prefix,
}

impl Flag {
    /// `-name`, with no value.
    pub const fn switch(name: &'static str, help: &'static str) -> Self {
        Self {
            name,
            help,
            placeholder: "",
            form: Form::Switch,
        }
    }

    /// `-name VALUE`, or `-name=VALUE`.
    pub const fn value(name: &'static str, placeholder: &'static str, help: &'static str) -> Self {
        Self {
            name,
            help,
            placeholder,
            form: Form::Separate,
        }
    }

    /// `-name=VALUE` only.
    pub const fn joined(name: &'static str, placeholder: &'static str, help: &'static str) -> Self {
        Self {
            name,
            help,
            placeholder,
            form: Form::Joined,
        }
    }

    /// `-name`, or `-name=VALUE`.
    pub const fn optional(
        name: &'static str,
        placeholder: &'static str,
        help: &'static str,
    ) -> Self {
        Self {
            name,
            help,
            placeholder,
            form: Form::Optional,
        }
    }

    /// `-nVALUE`, or `-n VALUE`.
    pub const fn prefix(name: &'static str, placeholder: &'static str, help: &'static str) -> Self {
        Self {
            name,
            help,
            placeholder,
            form: Form::Prefix,
        }
    }

    /// The values to offer in a shell: those of a placeholder such as `clif|asm`.
    pub fn choices(&self) -> Vec<&'static str> {
        if self.placeholder.contains('|') {
            self.placeholder.split('|').collect()
        } else {
            Vec::new()
        }
    }

    /// Whether the next word is the flag's value, when none is joined to it.
    pub fn takes_next_word(&self) -> bool {
        matches!(self.form, Form::Separate | Form::Prefix)
    }

    /// The flag as `--help` shows it.
    pub fn usage(&self) -> String {
        let Self {
            name, placeholder, ..
        } = self;
        match self.form {
            Form::Switch => (*name).to_owned(),
            Form::Separate | Form::Prefix => format!("{name} {placeholder}"),
            Form::Joined => format!("{name}={placeholder}"),
            Form::Optional => format!("{name}[={placeholder}]"),
        }
    }
}

/// An item of a command line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Argument {
    /// A declared flag's name, and its value.
    Flag(&'static str, Option<OsString>),
    /// A word that is no flag.
    Operand(OsString),
    /// The words after `--`.
    Rest(Vec<OsString>),
}

/// Reads command lines against a table of flags.
#[derive(Clone, Debug)]
pub struct FlagParser(Vec<Flag>);

impl FlagParser {
    /// Fails if two flags have one name.
    pub fn new(flags: impl IntoIterator<Item = Flag>) -> Result<Self> {
        let mut parser = Self(Vec::new());
        for flag in flags {
            if parser.find_flag(flag.name).is_some() {
                bail!("the flag `{}` is declared twice", flag.name);
            }
            parser.0.push(flag);
        }
        Ok(parser)
    }

    /// Splits a command line, without the program's name, into flags and operands.
    pub fn parse(&self, words: impl IntoIterator<Item: Into<OsString>>) -> Result<Vec<Argument>> {
        let mut words = words.into_iter().map(Into::into);
        let mut arguments = Vec::new();
        while let Some(word) = words.next() {
            arguments.push(if word == "--" {
                Argument::Rest(words.by_ref().collect())
            } else if word.len() > 1 && word.as_encoded_bytes().starts_with(b"-") {
                let word = word.into_string();
                let word = word.map_err(|word| anyhow!("`{}` is not UTF-8", word.display()))?;
                self.parse_flag(&word, &mut words)?
            } else {
                Argument::Operand(word)
            });
        }
        Ok(arguments)
    }

    /// Reads settings such as `timings=1,granularity=func`, as an environment variable holds them.
    /// A key is a flag's name without its `-`, `-d` or `-f`; a switch takes `1` or `0`.
    pub fn parse_settings(&self, settings: &str) -> Result<Vec<Argument>> {
        let mut arguments = Vec::new();
        for setting in settings
            .split(',')
            .map(str::trim)
            .filter(|setting| !setting.is_empty())
        {
            let (key, value) = setting.split_once('=').unwrap_or((setting, "1"));
            let key = &key.replace('_', "-");
            let flag = ["-d", "-f", "-"]
                .iter()
                .find_map(|dash| self.find_flag(&format!("{dash}{key}")));
            let Some(flag) = flag else {
                let keys = self
                    .0
                    .iter()
                    .flat_map(|flag| ["-d", "-f", "-"].map(|dash| flag.name.strip_prefix(dash)));
                bail!(
                    "unknown setting `{key}`{}",
                    format_suggestion(key, keys.flatten())
                );
            };
            let value = match (flag.form, value) {
                (Form::Switch | Form::Optional, "0") => continue,
                (Form::Switch | Form::Optional, "1") => None,
                (Form::Switch, _) => bail!("`{key}` is 1 or 0, not `{value}`"),
                _ => Some(value.into()),
            };
            arguments.push(Argument::Flag(flag.name, value));
        }
        Ok(arguments)
    }

    fn parse_flag(
        &self,
        word: &str,
        rest: &mut impl Iterator<Item = OsString>,
    ) -> Result<Argument> {
        let (name, joined) = word
            .split_once('=')
            .map_or((word, None), |(n, v)| (n, Some(v)));
        let Some(flag) = self.find_flag(name) else {
            let mut prefixes = self.0.iter().filter(|flag| flag.form == Form::Prefix);
            return prefixes
                .find_map(|flag| Some((flag.name, word.strip_prefix(flag.name)?)))
                .map(|(name, value)| Argument::Flag(name, Some(value.into())))
                .ok_or_else(|| {
                    let names = self.0.iter().map(|flag| flag.name);
                    anyhow!("unknown flag `{name}`{}", format_suggestion(name, names))
                });
        };
        let missing = || anyhow!("`{name}` needs a value: {}", flag.usage());
        let value = match (flag.form, joined) {
            (Form::Switch, Some(_)) => bail!("`{name}` takes no value"),
            (_, Some(value)) => Some(value.into()),
            (Form::Switch | Form::Optional, None) => None,
            (Form::Joined, None) => return Err(missing()),
            (Form::Separate | Form::Prefix, None) => Some(rest.next().ok_or_else(missing)?),
        };
        Ok(Argument::Flag(flag.name, value))
    }

    fn find_flag(&self, name: &str) -> Option<&Flag> {
        self.0.iter().find(|flag| flag.name == name)
    }
}

/// The end of an error message that names the nearest of `known`, if one is near.
fn format_suggestion<'a>(word: &str, known: impl Iterator<Item = &'a str>) -> String {
    let word = word.trim_start_matches('-');
    known
        .map(|name| {
            (
                strsim::jaro_winkler(word, name.trim_start_matches('-')),
                name,
            )
        })
        .filter(|&(likeness, _)| likeness > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map_or(String::new(), |(_, name)| {
            format!("; did you mean `{name}`?")
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_parser() -> FlagParser {
        FlagParser::new([
            Flag::switch("-dtimings", ""),
            Flag::value("-dgranularity", "G", ""),
            Flag::optional("-fprofile", "MODE", ""),
            Flag::joined("-fprofile-use", "FILE", ""),
            Flag::prefix("-l", "NAME", ""),
        ])
        .unwrap()
    }

    fn create_flag(name: &'static str, value: Option<&str>) -> Argument {
        Argument::Flag(name, value.map(Into::into))
    }

    #[test]
    fn reads_every_form() {
        let line =
            "-fprofile a -fprofile=paths -lm -l c -dgranularity func -fprofile-use=a=b -- -x";
        assert_eq!(
            create_parser().parse(line.split(' ')).unwrap(),
            [
                create_flag("-fprofile", None),
                Argument::Operand("a".into()),
                create_flag("-fprofile", Some("paths")),
                create_flag("-l", Some("m")),
                create_flag("-l", Some("c")),
                create_flag("-dgranularity", Some("func")),
                create_flag("-fprofile-use", Some("a=b")),
                Argument::Rest(vec!["-x".into()]),
            ]
        );
    }

    #[test]
    fn reads_settings() {
        assert_eq!(
            create_parser()
                .parse_settings("timings=1, granularity=func,profile=0,")
                .unwrap(),
            [
                create_flag("-dtimings", None),
                create_flag("-dgranularity", Some("func"))
            ]
        );
        let error = create_parser().parse_settings("timing=1").unwrap_err();
        assert_eq!(
            error.to_string(),
            "unknown setting `timing`; did you mean `timings`?"
        );
    }

    #[test]
    fn explains_mistakes() {
        for (word, message) in [
            (
                "-dtiming",
                "unknown flag `-dtiming`; did you mean `-dtimings`?",
            ),
            (
                "--dtimings",
                "unknown flag `--dtimings`; did you mean `-dtimings`?",
            ),
            ("-zzz", "unknown flag `-zzz`"),
            ("-dtimings=2", "`-dtimings` takes no value"),
            (
                "-dgranularity",
                "`-dgranularity` needs a value: -dgranularity G",
            ),
            (
                "-fprofile-use",
                "`-fprofile-use` needs a value: -fprofile-use=FILE",
            ),
        ] {
            assert_eq!(
                create_parser().parse([word]).unwrap_err().to_string(),
                message
            );
        }
    }
}
