//! Statements, which become nodes and edges as they are parsed.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use toycc_hooks::source::NodeId;

use super::Parser;
use super::tree::Expr;
use super::types::Type;
use crate::error::{Diagnostic, Fallible, fail_at, reject_construct};
use crate::scalar::Scalar;
use crate::text::files::Span;
use crate::text::token::{Kind, Name, Token};

/// Where the jumps of the function in hand lead.
#[derive(Default)]
pub struct Jumps {
    break_to: Option<NodeId>,
    continue_to: Option<NodeId>,
    cases: Option<Cases>,
    labels: FxHashMap<Name, Label>,
}

struct Cases {
    scalar: Scalar,
    by_value: BTreeMap<i128, (NodeId, Span)>,
    default: Option<(NodeId, Span)>,
    has_characters: bool,
}

struct Label {
    node: NodeId,
    defined: bool,
    /// The definition, or else the first use.
    token: Token,
}

impl Parser<'_> {
    /// What follows an opening brace.
    pub(super) fn block_items(&mut self) -> Fallible<()> {
        loop {
            self.parse_labels()?;
            self.tree.clear();
            if self.eat_token(Kind::CloseBrace) {
                return Ok(());
            } else if self.is_at(Kind::End) {
                return Err(self.describe_unexpected_token("`}`"));
            } else if self.at_declaration() {
                self.parse_declaration()?;
            } else {
                self.parse_statement()?;
            }
        }
    }

    fn at_declaration(&self) -> bool {
        let two_names = self.is_at(Kind::Identifier) && self.peek_second().kind == Kind::Identifier;
        let unknown_type = two_names && self.scopes.get(self.peek().name).is_none();
        self.starts_type(self.peek()) || self.is_at(Kind::StaticAssert) || unknown_type
    }

    fn parse_statement(&mut self) -> Fallible<()> {
        self.parse_labels()?;
        if self.eat_token(Kind::Semicolon) {
            return Ok(());
        }
        if self.eat_token(Kind::OpenBrace) {
            return self.parse_nested(|parser| parser.parse_scoped(Self::block_items));
        }
        let token = self.peek();
        self.flow.begin_statement(token.span.start);
        match token.kind {
            Kind::If => return self.parse_nested(Self::if_statement),
            Kind::While | Kind::For => {
                return self.parse_nested(|parser| parser.parse_scoped(Self::top_tested));
            }
            Kind::Switch => return self.parse_nested(Self::switch_statement),
            Kind::Do => self.parse_nested(Self::do_statement)?,
            Kind::Return => self.return_statement()?,
            Kind::Break | Kind::Continue => {
                let (target, message) = match self.next_token().kind {
                    Kind::Break => (self.jumps.break_to, "`break` outside a loop or a `switch`"),
                    _ => (self.jumps.continue_to, "`continue` outside a loop"),
                };
                self.flow
                    .emit_jump(target.ok_or_else(|| Diagnostic::new(token.span, message))?);
            }
            Kind::Goto => {
                self.next_token();
                if self.is_at(Kind::Star) {
                    return reject_construct(token.span, "a computed `goto`, a GNU extension,");
                }
                let name = self.expect_token(Kind::Identifier)?;
                let target = self.get_label_mut(name).node;
                self.flow.emit_jump(target);
            }
            _ => self.expression_statement()?,
        }
        self.expect_token(Kind::Semicolon).map(drop)
    }

    fn expression_statement(&mut self) -> Fallible<()> {
        let expr = self.expression_value()?;
        self.create_lowerer().lower_statement(expr);
        Ok(())
    }

    fn parse_parenthesized(&mut self) -> Fallible<Expr> {
        self.expect_token(Kind::OpenParen)?;
        let expr = self.expression_value()?;
        self.expect_token(Kind::CloseParen)?;
        Ok(expr)
    }

    fn branch_on(&mut self, condition: Expr, if_true: NodeId, if_false: NodeId) -> Fallible<()> {
        let condition = self.check_condition(condition)?;
        self.create_lowerer()
            .lower_condition(condition, if_true, if_false);
        Ok(())
    }

    /// A chain of `else if` is a loop here, so that its length does not count as nesting.
    fn if_statement(&mut self) -> Fallible<()> {
        let join = self.flow.create_node();
        loop {
            self.next_token();
            let [then, otherwise] = self.flow.create_nodes();
            let condition = self.parse_parenthesized()?;
            self.branch_on(condition, then, otherwise)?;
            self.flow.enter_node(then);
            self.parse_statement()?;
            self.flow.emit_jump(join);
            self.flow.enter_node(otherwise);
            if !self.eat_token(Kind::Else) {
                break;
            }
            if !self.is_at(Kind::If) {
                self.parse_statement()?;
                break;
            }
            self.flow.begin_statement(self.peek().span.start);
        }
        self.flow.enter_node(join);
        Ok(())
    }

    /// `while` and `for`.
    fn top_tested(&mut self) -> Fallible<()> {
        let is_for = self.next_token().kind == Kind::For;
        let [test, body, step, exit] = self.flow.create_nodes();
        self.expect_token(Kind::OpenParen)?;
        if is_for && self.at_declaration() {
            self.flow.within_statement();
            self.parse_declaration()?;
            self.flow.between_statements();
        } else if is_for && !self.eat_token(Kind::Semicolon) {
            self.expression_statement()?;
            self.expect_token(Kind::Semicolon)?;
        }
        self.flow.enter_node(test);
        if is_for && self.is_at(Kind::Semicolon) {
            self.flow.emit_jump(body);
        } else {
            let condition = self.expression_value()?;
            self.branch_on(condition, body, exit)?;
        }
        self.flow.enter_node(step);
        if is_for {
            self.expect_token(Kind::Semicolon)?;
            if !self.is_at(Kind::CloseParen) {
                self.flow.position = self.peek().span.start;
                self.expression_statement()?;
            }
        }
        self.expect_token(Kind::CloseParen)?;
        self.flow.emit_jump(test);
        self.loop_body(body, step, exit)?;
        self.flow.emit_jump(step);
        self.flow.enter_node(exit);
        Ok(())
    }

    fn do_statement(&mut self) -> Fallible<()> {
        self.next_token();
        let [body, test, exit] = self.flow.create_nodes();
        self.loop_body(body, test, exit)?;
        self.flow.enter_node(test);
        self.expect_token(Kind::While)?;
        let condition = self.parse_parenthesized()?;
        self.branch_on(condition, body, exit)?;
        self.flow.enter_node(exit);
        Ok(())
    }

    fn loop_body(&mut self, body: NodeId, next: NodeId, exit: NodeId) -> Fallible<()> {
        let outer = (
            self.jumps.break_to.replace(exit),
            self.jumps.continue_to.replace(next),
        );
        self.flow.enter_node(body);
        self.parse_statement()?;
        (self.jumps.break_to, self.jumps.continue_to) = outer;
        Ok(())
    }

    fn switch_statement(&mut self) -> Fallible<()> {
        let keyword = self.next_token();
        let value = self.parse_parenthesized()?;
        let scalar = self.require_integer(value)?.promoted();
        let value = self.convert_expression(value, Type::of(scalar));
        let switch = self
            .create_lowerer()
            .lower_switch(value, keyword.span.start);

        let exit = self.flow.create_node();
        let cases = Cases {
            scalar,
            by_value: BTreeMap::new(),
            default: None,
            has_characters: false,
        };
        let (outer_exit, outer_cases) = (
            self.jumps.break_to.replace(exit),
            self.jumps.cases.replace(cases),
        );
        self.parse_statement()?;
        self.jumps.break_to = outer_exit;
        let cases = std::mem::replace(&mut self.jumps.cases, outer_cases).expect("set above");
        self.flow.enter_node(exit);

        let by_value = cases
            .by_value
            .into_iter()
            .map(|(value, (node, _))| (value as i64, node));
        self.flow.set_cases(
            switch,
            by_value,
            cases.default.map_or(exit, |(node, _)| node),
            cases.has_characters,
        );
        Ok(())
    }

    fn return_statement(&mut self) -> Fallible<()> {
        let keyword = self.next_token();
        let (_, result) = self.function.expect("statements are inside functions");
        if self.is_at(Kind::Semicolon) {
            self.flow.emit_return(None);
        } else if result.is_void() {
            let value = self.expression_value()?;
            if !self.tree[value].ty.is_void() {
                return fail_at(keyword.span, "a `void` function cannot return a value");
            }
            self.create_lowerer().lower_statement(value);
            self.flow.emit_return(None);
        } else {
            let value = self.expression_value()?;
            let value = self.convert_for_assignment(value, result)?;
            self.create_lowerer().lower_return(value);
        }
        Ok(())
    }

    /// Takes any labels. Adjacent `case` labels share a node.
    fn parse_labels(&mut self) -> Fallible<()> {
        let mut shared = None;
        loop {
            let token = self.peek();
            match token.kind {
                Kind::Case | Kind::Default => {
                    let node = shared.unwrap_or_else(|| self.flow.create_node());
                    self.case_label(node)?;
                    if shared.replace(node).is_none() {
                        self.flow.enter_node(node);
                    }
                }
                Kind::Identifier if self.peek_second().kind == Kind::Colon => {
                    self.next_token();
                    let label = self.get_label_mut(token);
                    let (node, earlier) = (label.node, std::mem::replace(&mut label.token, token));
                    if std::mem::replace(&mut label.defined, true) {
                        let message =
                            format!("the label `{}` is defined twice", self.get_text(token.name));
                        return Err(
                            Diagnostic::new(token.span, message).with_earlier_span(earlier.span)
                        );
                    }
                    self.flow.enter_node(node);
                }
                _ => return Ok(()),
            }
            self.expect_token(Kind::Colon)?;
        }
    }

    fn case_label(&mut self, node: NodeId) -> Fallible<()> {
        let keyword = self.next_token();
        let is_character = self.is_at(Kind::Character);
        let value = (keyword.kind == Kind::Case)
            .then(|| self.integer_constant())
            .transpose()?;
        if self.is_at(Kind::Ellipsis) {
            return reject_construct(self.peek().span, "a case range, a GNU extension,");
        }
        let span = keyword.span.to(self.previous());
        let Some(Cases {
            scalar,
            by_value,
            default,
            has_characters,
        }) = &mut self.jumps.cases
        else {
            return fail_at(span, "this label is outside a `switch`");
        };
        *has_characters |= is_character;
        let earlier = match value {
            Some(value) => by_value.insert(
                scalar.get_exact_value(scalar.wrap_integer(value)),
                (node, span),
            ),
            None => default.replace((node, span)),
        };
        match earlier {
            Some((_, earlier)) => {
                Err(Diagnostic::new(span, "this case appears twice").with_earlier_span(earlier))
            }
            None => Ok(()),
        }
    }

    fn get_label_mut(&mut self, token: Token) -> &mut Label {
        let fresh = || Label {
            node: self.flow.create_node(),
            defined: false,
            token,
        };
        self.jumps.labels.entry(token.name).or_insert_with(fresh)
    }

    pub(super) fn require_labels_defined(&self) -> Fallible<()> {
        let missing = self.jumps.labels.values().filter(|label| !label.defined);
        match missing
            .map(|label| label.token)
            .min_by_key(|token| token.span.start)
        {
            Some(token) => fail_at(
                token.span,
                format!("cannot find the label `{}`", self.get_text(token.name)),
            ),
            None => Ok(()),
        }
    }
}
