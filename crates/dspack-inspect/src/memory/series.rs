//! A quantity over any length of time, in bounded memory, and whether it grows.

const MOST_POINTS: usize = 256;
const SLICES: usize = 8;

/// The minimum and the maximum in a span of time, which begins at `time` seconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Point {
    pub time: f64,
    pub low: u64,
    pub high: u64,
}

/// Points are merged by time alone, so series that were sampled together stay aligned.
#[derive(Clone, Debug, Default)]
pub(super) struct Series {
    points: Vec<Point>,
    span: f64,
}

/// The period in which growth counts. The default is the whole run.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Work {
    /// Growth before this time is start-up: imports, unpickling, loading what workers will read.
    pub since: f64,
    /// When a worker was last seen. The level period after that must not hide a rise before it.
    pub last_worker: Option<f64>,
}

impl Work {
    pub fn saw_worker(&mut self, time: f64) {
        if self.last_worker.replace(time).is_none() {
            self.since = time;
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Trend {
    TooShort,
    /// It may have risen at first, but has since settled.
    Level,
    /// It rose late, in a step or for a while. More time would tell whether it goes on.
    Stepped(Rise),
    Rising(Rise),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Rise {
    pub from: u64,
    pub to: u64,
    pub seconds: f64,
}

impl Rise {
    pub fn amount(&self) -> u64 {
        self.to.saturating_sub(self.from)
    }
}

impl Trend {
    pub fn rising(self) -> Option<Rise> {
        if let Self::Rising(rise) = self { Some(rise) } else { None }
    }

    pub fn stepped(self) -> Option<Rise> {
        if let Self::Stepped(rise) = self { Some(rise) } else { None }
    }
}

impl Series {
    pub fn push(&mut self, time: f64, value: u64) {
        self.add(Point { time, low: value, high: value });
        if self.points.len() > MOST_POINTS {
            self.span = (time - self.points[0].time) / (MOST_POINTS / 2) as f64;
            std::mem::take(&mut self.points).into_iter().for_each(|point| self.add(point));
        }
    }

    fn add(&mut self, point: Point) {
        match self.points.last_mut() {
            Some(last) if point.time <= last.time + self.span => {
                (last.low, last.high) = (last.low.min(point.low), last.high.max(point.high));
            }
            _ => self.points.push(point),
        }
    }

    pub fn points(&self) -> &[Point] {
        &self.points
    }

    pub fn peak(&self) -> u64 {
        self.points.iter().map(|it| it.high).max().unwrap_or(0)
    }

    /// The points from `start` on, less the last ones if they show the process cleaning up.
    fn working(&self, start: f64) -> &[Point] {
        let points = &self.points[self.points.partition_point(|it| it.time < start)..];
        let tail = &points[points.len() - points.len().div_ceil(4)..];
        let top = tail.iter().map(|it| it.low).max().unwrap_or(0);
        let falling = tail.iter().rev().take_while(|it| it.low < top - top / 50).count();
        &points[..points.len() - falling]
    }

    /// The minimum and the maximum in the later half of the time from `start` on.
    pub fn settled(&self, start: f64) -> Option<(u64, u64)> {
        let points = self.working(start);
        let late = points[points.len() / 2..].iter();
        Some((late.clone().map(|it| it.low).min()?, late.map(|it| it.high).max()?))
    }

    /// A rise of less than `least` counts as level.
    pub fn trend(&self, work: Work, least: u64) -> Trend {
        let points = self.working(work.since);
        let end = work.last_worker.unwrap_or(f64::INFINITY);
        let with_workers = &points[..points.partition_point(|it| it.time <= end)];
        let is_most = points.last().is_some_and(|last| last.time - end <= end - work.since);
        // The initial loading dwarfs a slow rise, so the later half is also judged by itself.
        let spans = [points, &points[points.len() / 2..], if is_most { with_workers } else { &[] }];
        let trends = spans.map(|it| trend(it, least));
        trends.into_iter().find(|it| it.rising().is_some()).unwrap_or(trends[0])
    }
}

/// Compares the minima of successive slices, so that temporary allocations do not count.
fn trend(points: &[Point], least: u64) -> Trend {
    if points.len() < SLICES {
        return Trend::TooShort;
    }
    let floors: [&Point; SLICES] = std::array::from_fn(|slice| {
        let slice = &points[points.len() * slice / SLICES..points.len() * (slice + 1) / SLICES];
        slice.iter().min_by_key(|it| it.low).unwrap_or(&slice[0])
    });
    let last = floors[SLICES - 1];
    let since =
        |first: &Point| Rise { from: first.low, to: last.low, seconds: last.time - first.time };
    let early_top = points[..=points.len() / 2].iter().max_by_key(|it| it.low).unwrap_or(last);
    let (whole, late) = (since(floors[0]), since(early_top));
    // Each rise must reach a new height, or a sawtooth would count as growth.
    let (step, mut top, mut rises) = (whole.amount() / 32, floors[0].low, [false; SLICES]);
    for (floor, rose) in floors.iter().zip(&mut rises) {
        *rose = floor.low > top + step;
        top = top.max(floor.low);
    }
    let goes_on = rises[SLICES - 2..].contains(&true);
    if whole.amount() >= least && goes_on && rises.iter().filter(|&&it| it).count() >= 5 {
        Trend::Rising(whole)
    } else if late.amount() >= least {
        Trend::Stepped(late)
    } else {
        Trend::Level
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn series(samples: u64, value: impl Fn(u64) -> u64) -> Series {
        let mut series = Series::default();
        (0..samples).for_each(|at| series.push(at as f64, value(at)));
        series
    }

    #[test]
    fn a_month_is_kept_in_few_points_with_its_peak() {
        let month = series(2_600_000, |at| if at == 1_234_567 { 1 << 40 } else { at });
        assert!((MOST_POINTS / 4..=MOST_POINTS).contains(&month.points().len()));
        assert_eq!((month.points()[0].time, month.peak()), (0.0, 1 << 40));
        assert!(month.trend(Work::default(), 1000).rising().is_some());
    }

    #[test]
    fn shapes() {
        let name = |value: &dyn Fn(u64) -> u64| match series(100, value).trend(Work::default(), 30)
        {
            Trend::Rising(_) => "rising",
            Trend::Stepped(_) => "stepped",
            _ => "level",
        };
        assert_eq!(name(&|at| at), "rising");
        assert_eq!(name(&|at| at + at % 5 * 500), "rising", "under a saw");
        assert_eq!(name(&|at| if at < 95 { at } else { 0 }), "rising", "then cleaning up");
        assert_eq!(name(&|at| at.min(20) * 1000 + at), "rising", "after loading");
        assert_eq!(name(&|at| at / 10 * 40), "rising", "with each epoch");
        assert_eq!(name(&|at| at.min(50) * 1000), "level", "after loading");
        assert_eq!(name(&|at| at % 34 * 100), "level", "a slow saw");
        assert_eq!(name(&|at| at / 10), "level", "too little");
        assert_eq!(name(&|at| at / 75 * 500), "stepped");
        assert_eq!(name(&|at| at.min(60) * 10), "stepped");
        let stops = series(100, |at| at.min(60) * 10);
        let rises = |end| stops.trend(Work { since: 0.0, last_worker: Some(end) }, 30).rising();
        assert!(rises(60.0).is_some(), "until the workers ended");
        assert!(rises(30.0).is_none(), "while a pool prepared the data");
        assert_eq!(series(7, |at| at * 100).trend(Work::default(), 30), Trend::TooShort);
        assert_eq!(series(0, |at| at).settled(0.0), None);
    }
}
