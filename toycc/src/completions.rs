//! Shell completion scripts, made from the declared flags. Each completes a flag's name, its value
//! where there are few to choose from, and otherwise a file.

use anyhow::bail;
use toycc_hooks::{Flag, Result};

pub fn generate_script(shell: &str, flags: &[Flag]) -> Result<String> {
    Ok(match shell {
        "bash" => generate_bash_script(flags),
        "fish" => flags.iter().map(fish_line).collect(),
        "zsh" => generate_zsh_script(flags),
        _ => bail!("`--completions`: expected bash, fish or zsh, not `{shell}`"),
    })
}

/// Bash breaks words at `=`, so the flag is found in the text before the word to complete.
fn generate_bash_script(flags: &[Flag]) -> String {
    let mut cases = String::new();
    for flag in flags.iter().filter(|flag| !flag.choices().is_empty()) {
        let (name, choices) = (flag.name, flag.choices().join(" "));
        let separator = if flag.takes_next_word() {
            r"[\ =]"
        } else {
            "="
        };
        cases += &format!("        *' {name}'{separator}) words='{choices}' ;;\n");
    }
    let names: Vec<_> = flags.iter().map(|flag| flag.name).collect();
    let names = names.join(" ");
    format!(
        r#"_toycc() {{
    local words=
    case ${{COMP_LINE:0:COMP_POINT-${{#2}}}} in
{cases}        *) if [[ $2 == -* ]]; then words='{names}'; fi ;;
    esac
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$2")
}}
complete -o default -F _toycc toycc
"#
    )
}

fn fish_line(flag: &Flag) -> String {
    let style = if flag.name.starts_with("--") {
        'l'
    } else {
        'o'
    };
    let name = flag.name.trim_start_matches('-');
    let help = flag.help.replace('\\', r"\\").replace('\'', r"\'");
    let choices = flag.choices().join(" ");
    let value = match (flag.takes_next_word(), choices.is_empty()) {
        (false, true) => String::new(),
        (true, true) => " -r".to_owned(),
        (false, false) => format!(" -a '{choices}'"),
        (true, false) => format!(" -x -a '{choices}'"),
    };
    format!("complete -c toycc -{style} {name}{value} -d '{help}'\n")
}

fn generate_zsh_script(flags: &[Flag]) -> String {
    let mut words = Vec::new();
    for flag in flags {
        words.push(flag.name.to_owned());
        let choices = flag.choices().into_iter();
        words.extend(choices.map(|choice| format!("{}={choice}", flag.name)));
    }
    let words = words.join(" ");
    format!("#compdef toycc\nif [[ $PREFIX == -* ]]; then compadd -- {words}; else _files; fi\n")
}
