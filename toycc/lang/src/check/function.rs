//! Function definitions: the parameters, the body, and the hash that a profile is keyed on.

use xxhash_rust::xxh3::xxh3_64;

use super::Parser;
use super::declarator::Declared;
use super::statement::Jumps;
use super::types::Arity;
use crate::error::{Fallible, fail_at, reject_construct};
use crate::flow::body::{Body, Function};
use crate::flow::builder::Builder;
use crate::limits;
use crate::symbol::{Definition, SymbolId};
use crate::text::token::{Kind, Token};

impl Parser<'_> {
    pub(super) fn function_definition(
        &mut self,
        symbol: SymbolId,
        name: Token,
        declared: Declared,
        first_token: usize,
    ) -> Fallible<()> {
        let prototype = self
            .types
            .get_prototype(declared.ty)
            .expect("a function was declared");
        if prototype.arity == Arity::Variadic {
            return reject_construct(name.span, "defining a variadic function");
        }
        if self.module.files.is_built_in(name.span) {
            return fail_at(name.span, "a built-in header cannot define a function");
        }
        if prototype.parameters.len() != declared.parameters.len() {
            return fail_at(name.span, "a definition must list its parameters");
        }
        self.require_undefined(symbol, name)?;
        let id = self.module.functions.next_key();
        self.module.symbols[symbol].definition = Definition::Function(id);

        self.flow = Builder::default();
        self.flow.begin_statement(name.span.start);
        self.jumps = Jumps::default();
        self.function = Some((name.name, prototype.result));
        let mut parameters = Vec::new();
        self.parse_scoped(|parser| {
            for parameter in &declared.parameters {
                parameters.push(match parameter.name {
                    Some(name) => parser.declare_local(name, parameter.ty)?,
                    None => parser
                        .flow
                        .create_temporary(parser.types.get_scalar(parameter.ty)),
                });
            }
            parser.expect_token(Kind::OpenBrace)?;
            parser.block_items()
        })?;
        self.function = None;
        self.require_labels_defined()?;

        let end = self.previous().start;
        let result = self.types.get_scalar(prototype.result);
        let body = std::mem::take(&mut self.flow).finish(end);
        if body.frame_bytes() > limits::FRAME_BYTES {
            return fail_at(
                name.span,
                "the local variables are larger than the limit of 100 MiB",
            );
        }
        let hash = self.hash_function(&self.tokens[first_token..self.cursor], &body);
        self.module.functions.push(Function {
            symbol,
            parameters,
            result,
            body,
            end,
            hash,
        });
        Ok(())
    }

    /// The graph is hashed with the tokens because an enumerator elsewhere can change its shape.
    fn hash_function(&self, tokens: &[Token], body: &Body) -> u64 {
        let mut bytes = Vec::with_capacity(4 * tokens.len());
        for token in tokens.iter().filter(|token| !token.is_place) {
            bytes.extend(
                token
                    .kind
                    .spelling()
                    .unwrap_or(self.get_text(token.name))
                    .as_bytes(),
            );
            bytes.push(b' ');
        }
        for node in body.nodes.values() {
            bytes.extend(
                node.successors
                    .iter()
                    .flat_map(|next| next.as_u32().to_le_bytes()),
            );
            bytes.push(b';');
        }
        xxh3_64(&bytes)
    }
}
