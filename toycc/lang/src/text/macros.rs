//! Macro expansion. Only the built-in headers may define a macro with parameters.

use std::rc::Rc;

use cranelift_entity::SecondaryMap;

use super::files::{Files, Span};
use super::token::{Kind, Name, Names, Token};
use crate::error::{Fallible, fail_at};
use crate::limits;

pub struct Macro {
    pub parameters: Option<Vec<Name>>,
    pub body: Vec<Token>,
}

#[derive(Clone, Default)]
enum Meaning {
    #[default]
    Plain,
    Macro(Rc<Macro>),
    Line,
    File,
}

pub struct Macros {
    meanings: SecondaryMap<Name, Meaning>,
    /// How many more tokens may be looked at, which stops macros that double at each level.
    budget: usize,
}

struct Expansion<'a> {
    macros: &'a mut Macros,
    files: &'a Files,
    names: &'a mut Names,
}

impl Macros {
    pub fn new(names: &mut Names) -> Self {
        let mut meanings = SecondaryMap::new();
        meanings[names.intern_name("__LINE__")] = Meaning::Line;
        meanings[names.intern_name("__FILE__")] = Meaning::File;
        Self {
            meanings,
            budget: limits::EXPANDED_TOKENS,
        }
    }

    pub fn define_macro(&mut self, name: Name, definition: Macro) {
        self.meanings[name] = Meaning::Macro(Rc::new(definition));
    }

    pub fn undefine_macro(&mut self, name: Name) {
        self.meanings[name] = Meaning::Plain;
    }

    pub fn expand_into(
        &mut self,
        output: &mut Vec<Token>,
        tokens: &[Token],
        files: &Files,
        names: &mut Names,
    ) -> Fallible<()> {
        self.budget += 5 * tokens.len();
        Expansion {
            macros: self,
            files,
            names,
        }
        .expand_tokens(output, tokens, 0)
    }
}

impl Expansion<'_> {
    fn expand_tokens(
        &mut self,
        output: &mut Vec<Token>,
        mut rest: &[Token],
        depth: u32,
    ) -> Fallible<()> {
        let Some(first) = rest.first() else {
            return Ok(());
        };
        if depth > limits::NESTING {
            return fail_at(
                first.span,
                format!("macros nest more than {} deep", limits::NESTING),
            );
        }
        match self.macros.budget.checked_sub(rest.len()) {
            Some(left) => self.macros.budget = left,
            None => return fail_at(first.span, "macros expand to too many tokens"),
        }
        while let Some(&token) = rest.split_off_first() {
            let definition = match &self.macros.meanings[token.name] {
                Meaning::Plain => {
                    output.push(token);
                    continue;
                }
                Meaning::Line => {
                    let file = self.files.find_file(token.span.start);
                    let line = file.line_and_column(token.span.start).0.to_string();
                    output.push(Token {
                        kind: Kind::Number,
                        name: self.names.intern_name(&line),
                        is_place: true,
                        ..token
                    });
                    continue;
                }
                Meaning::File => {
                    let path = self
                        .files
                        .find_file(token.span.start)
                        .path
                        .to_string_lossy();
                    output.push(Token {
                        is_place: true,
                        ..self.create_string(&path, token.span)
                    });
                    continue;
                }
                Meaning::Macro(definition) => definition.clone(),
            };
            let at_use = |part: &Token| Token {
                span: token.span,
                ..*part
            };
            let mut body: Vec<_> = definition.body.iter().map(at_use).collect();
            if let Some(parameters) = &definition.parameters {
                if rest.first().is_none_or(|next| next.kind != Kind::OpenParen) {
                    output.push(token);
                    continue;
                }
                match take_arguments(&mut rest).filter(|found| found.len() == parameters.len()) {
                    Some(arguments) => {
                        body = self.substitute_arguments(&body, parameters, &arguments, depth)?
                    }
                    None => {
                        let (name, count) = (&self.names[token.name], parameters.len());
                        return fail_at(token.span, format!("`{name}` takes {count} argument(s)"));
                    }
                }
            }
            // A macro does not expand within itself.
            self.macros.meanings[token.name] = Meaning::Plain;
            limits::with_stack(|| self.expand_tokens(output, &body, depth + 1))?;
            self.macros.meanings[token.name] = Meaning::Macro(definition);
        }
        Ok(())
    }

    fn substitute_arguments(
        &mut self,
        mut body: &[Token],
        parameters: &[Name],
        arguments: &[&[Token]],
        depth: u32,
    ) -> Fallible<Vec<Token>> {
        let argument = |token: &Token| {
            parameters
                .iter()
                .position(|&name| name == token.name)
                .map(|index| arguments[index])
        };
        let mut output = Vec::new();
        while let Some(token) = body.split_off_first() {
            if token.kind == Kind::Hash {
                let quoted = body
                    .split_off_first()
                    .and_then(argument)
                    .unwrap_or_default();
                output.push(self.create_string(&self.spell_tokens(quoted), token.span));
            } else if let Some(tokens) = argument(token) {
                limits::with_stack(|| self.expand_tokens(&mut output, tokens, depth + 1))?;
            } else {
                output.push(*token);
            }
        }
        Ok(output)
    }

    fn spell_tokens(&self, tokens: &[Token]) -> String {
        let mut text = String::new();
        for (index, token) in tokens.iter().enumerate() {
            if index > 0 && tokens[index - 1].span.end != token.span.start {
                text.push(' ');
            }
            text += token.kind.spelling().unwrap_or(&self.names[token.name]);
        }
        text
    }

    fn create_string(&mut self, text: &str, span: Span) -> Token {
        let quoted = format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\""));
        Token {
            kind: Kind::String,
            name: self.names.intern_name(&quoted),
            span,
            is_place: false,
        }
    }
}

/// Splits off the parenthesised arguments that `rest` starts with, if they are closed.
fn take_arguments<'a>(rest: &mut &'a [Token]) -> Option<Vec<&'a [Token]>> {
    let tokens = *rest;
    let (mut arguments, mut start, mut depth) = (Vec::new(), 1, 0);
    for (index, token) in tokens.iter().enumerate() {
        match token.kind {
            Kind::OpenParen => depth += 1,
            Kind::Comma | Kind::CloseParen if depth == 1 => {
                arguments.push(&tokens[start..index]);
                start = index + 1;
                if token.kind == Kind::CloseParen {
                    *rest = &tokens[start..];
                    return Some(arguments);
                }
            }
            Kind::CloseParen => depth -= 1,
            _ => {}
        }
    }
    None
}
