//! The steps that make one view of another, and a view as data.

use std::sync::Arc;

use dspack::Result;
use dspack_write::Progress;
use serde::{Deserialize, Serialize};

use super::{Layout, Pick, RowList, Side, Slice, Split, View};
use crate::refusal;
use crate::source::Source;

/// After so many steps a plan starts from their result, so that it does not grow with a loop.
const MOST_STEPS: usize = 64;

/// A step that follows from a few values, so that a plan can name it in place of its rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Step {
    /// As [`View::slice`].
    Slice(Slice),
    /// As [`View::shuffled`], with the seed.
    Shuffle(u64),
    /// As [`View::select`], which also checks that the fields exist.
    Select(Vec<String>),
    /// One of the views of [`View::split`].
    Split {
        /// How to split.
        split: Split,
        /// Which view, where 0 is the rest.
        part: usize,
    },
}

/// A view as data, from which another process makes it again. Its lists of rows go beside it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Plan {
    base: Layout<Source, usize>,
    steps: Vec<Step>,
}

impl View {
    /// The view after one more step. `progress` is for another thread to cancel by.
    pub fn apply(&self, step: Step, progress: &Progress) -> Result<Self> {
        let mut layout = Layout::clone(&self.layout);
        match &step {
            Step::Slice(slice) => layout.slice(*slice)?,
            Step::Shuffle(seed) => layout.shuffle(*seed),
            Step::Select(names) => layout.select(names),
            Step::Split { split, part } => {
                layout.keep_part(&self.assign(split, progress)?, *part, split.seed)?;
            }
        }
        Ok(self.after(step, layout))
    }

    /// The view that `step` has made of this one.
    pub(super) fn after(&self, step: Step, layout: Layout) -> Self {
        if self.steps.len() == MOST_STEPS {
            return layout.into();
        }
        let steps = self.steps.iter().cloned().chain([step]).collect();
        Self { layout: Arc::new(layout), base: self.base.clone(), steps }
    }

    /// The plan, and the lists that it needs.
    ///
    /// If the other process `shares_lists`, it gets every list and computes nothing. Otherwise it
    /// gets only those that no step describes, which are from `take` and `join`.
    pub fn plan(&self, shares_lists: bool) -> Result<(Plan, Vec<RowList>)> {
        let (layout, steps) =
            if shares_lists { (&self.layout, &[][..]) } else { (&self.base, &self.steps[..]) };
        let mut lists: Vec<RowList> = Vec::new();
        let base = layout.map(Source::of, |list| {
            let known = lists.iter().position(|it| it.pack.instance() == list.pack.instance());
            lists.extend(known.is_none().then(|| list.clone()));
            Ok(known.unwrap_or(lists.len() - 1))
        })?;
        Ok((Plan { base, steps: steps.into() }, lists))
    }

    /// Opens the sets of a plan, which must not have changed, and follows its steps.
    pub fn from_plan(plan: &Plan, lists: &[RowList], progress: &Progress) -> Result<Self> {
        let missing = || refusal("the plan lacks one of its lists of rows");
        let base = plan.base.map(Source::open, |&it| lists.get(it).cloned().ok_or_else(missing))?;
        plan.steps
            .iter()
            .try_fold(Self::from(base), |view, step| view.apply(step.clone(), progress))
    }
}

impl<S, L> Layout<S, L> {
    fn map<T, M>(
        &self,
        set: impl Fn(&S) -> Result<T>,
        mut list: impl FnMut(&L) -> Result<M>,
    ) -> Result<Layout<T, M>> {
        let mut sides = Vec::new();
        for side in &self.sides {
            let picks = side.picks.iter().map(|pick| match pick {
                Pick::Slice(slice) => Ok(Pick::Slice(*slice)),
                Pick::Shuffle(order) => Ok(Pick::Shuffle(*order)),
                Pick::List(it) => list(it).map(Pick::List),
            });
            let picks = picks.collect::<Result<_>>()?;
            sides.push(Side { set: set(&side.set)?, picks, names: side.names.clone() });
        }
        let selection = self.selection.clone();
        Ok(Layout { sides, len: self.len, selection, history: self.history.clone() })
    }
}
