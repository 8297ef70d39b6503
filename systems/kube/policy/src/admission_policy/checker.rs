//! Finds undefined fields and mismatched operands in CEL expressions, and words them as Go's
//! checker does. What it does not know is dynamic, so it can miss a fault but not invent one.

use std::collections::BTreeMap;
use std::thread;

use cel::IdedExpr;
use cel::common::ast::{
    CallExpr, ComprehensionExpr, EntryExpr, Expr, LiteralValue, SourceInfo, operators as op,
};
use cel::parser::Parser;

use super::operators;
use super::schema::built_in;
use super::types::Type;

/// Bounds on the parser's time and stack. An expression beyond them is not checked.
const LONGEST_BYTES: usize = 16_384;
const DEEPEST: u16 = 32;
const PARSER_STACK_BYTES: usize = 64 << 20;
const MOST_ISSUES: usize = 100;

pub struct Expression {
    root: IdedExpr,
    source: SourceInfo,
}

impl Expression {
    /// The server has refused bad syntax already, so `None` means only that we cannot check it.
    pub fn parse(text: &str) -> Option<Self> {
        if text.is_empty() || text.len() > LONGEST_BYTES {
            return None;
        }
        let parse = || {
            let parser = Parser::new().enable_optional_syntax(true).max_recursion_depth(DEEPEST);
            parser.parse_with_source_info(text).ok().map(|(root, source)| Self { root, source })
        };
        // The parser's frames are so large that a few brackets overflow an ordinary thread's stack.
        let roomy = thread::Builder::new().stack_size(PARSER_STACK_BYTES);
        thread::scope(|scope| roomy.spawn_scoped(scope, parse).ok()?.join().ok()?)
    }

    fn offset(&self, node: u64) -> usize {
        self.source.offset_for(node).map_or(0, |(start, _)| start as usize)
    }

    /// The message, then the line with a mark under the place.
    fn point_out(&self, offset: usize, message: &str) -> String {
        let text = &self.source.source;
        let (before, after) = text.split_at_checked(offset).unwrap_or(("", text));
        let head = before.rsplit('\n').next().unwrap_or_default();
        let tail = after.split('\n').next().unwrap_or_default();
        let (line, column) = (before.matches('\n').count() + 1, head.chars().count() + 1);
        let dots: String = head.chars().map(|it| if it.is_ascii() { '.' } else { '\u{ff0e}' }).collect();
        let snippet = format!("{head}{tail}").replace('\t', " ");
        format!("ERROR: <input>:{line}:{column}: {message}\n | {snippet}\n | {dots}^")
    }
}

pub struct Checker<'s> {
    /// Innermost last.
    names: Vec<(String, Type<'s>)>,
    variables: BTreeMap<String, Type<'s>>,
    /// Node and message.
    issues: Vec<(u64, String)>,
}

impl<'s> Checker<'s> {
    pub fn new(object: Type<'s>, params: Type<'s>, variables: &[(&str, Option<Expression>)]) -> Self {
        let names = [
            ("object", object.clone()),
            ("oldObject", object),
            ("params", params),
            ("request", built_in("kubernetes.AdmissionRequest")),
            ("namespaceObject", built_in("kubernetes.Namespace")),
        ];
        let names = names.into_iter().map(|(name, it)| (name.to_owned(), it)).collect();
        let mut checker = Self { names, variables: BTreeMap::new(), issues: Vec::new() };
        for (name, expression) in variables {
            let found = expression.as_ref().map(|expression| checker.check(&expression.root));
            let is_sound = std::mem::take(&mut checker.issues).is_empty();
            let found = found.filter(|_| is_sound).map_or(Type::Dyn, |found| found.as_variable());
            checker.variables.insert((*name).to_owned(), found);
        }
        checker
    }

    pub fn issues(&mut self, expression: &Expression) -> Option<String> {
        self.check(&expression.root);
        let mut issues: Vec<_> =
            self.issues.drain(..).map(|(node, text)| (expression.offset(node), text)).collect();
        issues.sort_by_key(|(offset, _)| *offset);
        let texts = issues.iter().take(MOST_ISSUES).map(|(offset, text)| expression.point_out(*offset, text));
        texts.reduce(|all, text| all + "\n" + &text)
    }

    fn fail(&mut self, node: u64, message: String) -> Type<'s> {
        self.issues.push((node, message));
        Type::Error
    }

    fn named(&self, name: &str) -> Option<Type<'s>> {
        self.names.iter().rev().find(|(known, _)| known == name).map(|(_, found)| found.clone())
    }

    fn check(&mut self, node: &IdedExpr) -> Type<'s> {
        match &node.expr {
            Expr::Literal(literal) => match literal {
                LiteralValue::Boolean(_) => Type::Bool,
                LiteralValue::Bytes(_) => Type::Bytes,
                LiteralValue::Double(_) => Type::Double,
                LiteralValue::Int(_) => Type::Int,
                LiteralValue::Null => Type::Null,
                LiteralValue::String(_) => Type::String,
                LiteralValue::UInt(_) => Type::Uint,
            },
            Expr::Ident(name) => self.named(name).unwrap_or(Type::Dyn),
            Expr::Select(select) => {
                let field = self.select(node.id, &select.operand, &select.field, false);
                if select.test { Type::Bool } else { field }
            }
            Expr::Call(call) => self.call(node.id, call),
            Expr::Comprehension(comprehension) => self.comprehension(comprehension),
            Expr::List(list) => {
                let element = self.common_type(list.elements.iter());
                Type::List(if list.optional_indices.is_empty() { element } else { Type::Dyn }.into())
            }
            Expr::Map(map) => {
                let entries = map.entries.iter().filter_map(|entry| match &entry.expr {
                    EntryExpr::MapEntry(entry) => Some(entry),
                    EntryExpr::StructField(_) => None,
                });
                let key = self.common_type(entries.clone().map(|entry| &entry.key));
                let value = self.common_type(entries.clone().map(|entry| &entry.value));
                let has_optional = entries.clone().any(|entry| entry.optional);
                Type::Map(key.into(), if has_optional { Type::Dyn } else { value }.into())
            }
            Expr::Struct(_) | Expr::Unspecified => Type::Dyn,
        }
    }

    fn common_type<'e>(&mut self, nodes: impl Iterator<Item = &'e IdedExpr>) -> Type<'s> {
        nodes.fold(Type::Free, |common, node| common.join(&self.check(node)).unwrap_or(Type::Dyn))
    }

    fn select(&mut self, node: u64, operand: &IdedExpr, field: &str, is_optional: bool) -> Type<'s> {
        let is_variable =
            matches!(&operand.expr, Expr::Ident(it) if it == "variables" && self.named(it).is_none());
        let (owner, is_optional) = match self.check(operand) {
            Type::Optional(owner) => (*owner, true),
            owner => (owner, is_optional),
        };
        let found = match owner {
            _ if is_variable => self.variables.get(field).cloned(),
            Type::Record(record) => record.field(field),
            Type::Map(_, value) => Some(*value),
            owner if owner.is_unknown() => Some(Type::Dyn),
            owner => Some(self.fail(node, format!("type '{owner}' does not support field selection"))),
        };
        let found = found.unwrap_or_else(|| self.fail(node, format!("undefined field '{field}'")));
        if is_optional { Type::Optional(found.into()) } else { found }
    }

    fn call(&mut self, node: u64, call: &CallExpr) -> Type<'s> {
        let function = call.func_name.as_str();
        if let (
            op::OPT_SELECT,
            [operand, IdedExpr { expr: Expr::Literal(LiteralValue::String(field)), .. }],
        ) = (function, call.args.as_slice())
        {
            return self.select(node, operand, field, true);
        }
        let mut arguments: Vec<_> = call.target.iter().map(|target| self.check(target)).collect();
        let outer = self.names.len();
        for argument in &call.args {
            arguments.push(self.check(argument));
            // This may be a macro that the parser does not expand, declaring a name.
            if let (Some(_), Expr::Ident(name)) = (&call.target, &argument.expr) {
                self.names.push((name.clone(), Type::Dyn));
            }
        }
        self.names.truncate(outer);
        if matches!(function, op::LOGICAL_AND | op::LOGICAL_OR) {
            let mut result = Type::Bool;
            for (argument, found) in call.args.iter().zip(&arguments).filter(|(_, it)| !it.fits(&Type::Bool))
            {
                result = self.fail(argument.id, format!("expected type 'bool' but found '{found}'"));
            }
            return result;
        }
        operators::result(function, &arguments).unwrap_or_else(|| {
            let types = arguments.iter().map(Type::to_string).collect::<Vec<_>>().join(", ");
            self.fail(node, format!("found no matching overload for '{function}' applied to '({types})'"))
        })
    }

    fn comprehension(&mut self, it: &ComprehensionExpr) -> Type<'s> {
        let item = match self.check(&it.iter_range) {
            Type::List(item) | Type::Map(item, _) if it.iter_var2.is_none() => *item,
            Type::List(_) | Type::Map(..) => Type::Dyn,
            range if range.is_unknown() => Type::Dyn,
            range => {
                let rule = "cannot be range of a comprehension (must be list, map, or dynamic)";
                self.fail(it.iter_range.id, format!("expression of type '{range}' {rule}"))
            }
        };
        let (outer, start) = (self.names.len(), self.check(&it.accu_init));
        self.names.extend([(it.accu_var.clone(), start.clone()), (it.iter_var.clone(), item)]);
        self.names.extend(it.iter_var2.clone().map(|name| (name, Type::Dyn)));
        let step = self.check(&it.loop_step);
        self.names.truncate(outer);
        self.names.push((it.accu_var.clone(), start.join(&step).unwrap_or(Type::Dyn)));
        let result = self.check(&it.result);
        self.names.truncate(outer);
        result
    }
}
