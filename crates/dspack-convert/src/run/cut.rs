//! Finds where a shard starts and ends, by counting rows where bytes do not tell.

use std::ops::Range;

use dspack_common::Result;
use dspack_write::{Origin, RowSink};

use super::scope::{Cut, start_of};
use super::{END, Run, Scope, ShardStrategy, Source};
use crate::io::Context;
use crate::options::{Portion, Shard};

impl Scope {
    /// Finds the rows of the shard that the options ask for. No row reaches `row_sink`.
    pub fn find(
        context: &Context,
        source: &mut dyn Source,
        strategy: ShardStrategy,
        row_sink: &mut RowSink,
    ) -> Result<Self> {
        let shard = context.options.shard.unwrap_or(Shard::WHOLE);
        let mut scope = Self::new(context, strategy, shard);
        if shard.count() == 1 || strategy == ShardStrategy::Counted {
            return Ok(scope);
        }
        let mut survey = |span: Range<Origin>| {
            let scope =
                Self { span, is_survey: true, ..Self::new(context, strategy, Shard::WHOLE) };
            let mut run = Run::without_output(context, row_sink, &scope)?;
            context.without_warnings(|| source.read(&mut run)).map(|()| run.survey)
        };
        if strategy == ShardStrategy::Whole {
            let (all, Portion { start, end }) =
                (survey(start_of(0)..END)?, shard.portions(&[1])[0]);
            scope.span = all.place_at(start).unwrap_or(END)..all.place_at(end).unwrap_or(END);
            scope.common = [all.rows, all.names];
            return Ok(scope);
        }
        let (mut start, mut end) = (END, start_of(0));
        for (number, &portion) in scope.portions.iter().enumerate().filter(|it| !it.1.is_empty()) {
            let (input, mut own) =
                (&context.inputs[number], start_of(number)..start_of(number + 1));
            let is_settled =
                portion.is_all() || strategy == ShardStrategy::Lines && input.narrow(portion)?;
            if !is_settled {
                let found = survey(own.clone())?;
                let at = |fraction| found.place_at(fraction).unwrap_or(own.end);
                own = at(portion.start)..at(portion.end);
                if context.inputs.len() == 1 {
                    scope.common = [found.rows, if input.is_folder() { found.names } else { 0 }];
                }
                let cut = Some(Cut { input: number, rows: found.rows, names: found.names });
                if !portion.start.is_zero() {
                    scope.cuts[0] = cut;
                }
                if !portion.end.is_one() {
                    scope.cuts[1] = cut;
                }
            }
            (start, end) = (start.min(own.start), own.end);
        }
        scope.span = start..end;
        Ok(scope)
    }
}
