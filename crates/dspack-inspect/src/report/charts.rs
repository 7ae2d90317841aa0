//! Bars and histograms.

use dspack::Scalar;

use super::{more, name};
use crate::html::Text;
use crate::stats::{Column, Common, Distribution, Stats, percent};
use crate::units;

const MAX_BARS: usize = 10;
const MAX_CHARTS: usize = 48;

/// `label` and `figure` are HTML.
fn bar(label: &str, part: u64, most: u64, figure: &str) -> String {
    let width = part as f64 * 100.0 / most.max(1) as f64;
    format!(
        "<span>{label}</span><span><i style=\"width:{width:.1}%\"></i></span>\
         <span class=number>{figure}</span>\n"
    )
}

pub(super) fn bytes(stats: &Stats, file_size: u64) -> String {
    let mut columns: Vec<_> = stats.columns.iter().collect();
    columns.sort_by_key(|column| std::cmp::Reverse(column.bytes));
    let (large, small) = columns.split_at(columns.len().min(MAX_BARS));
    let mut parts: Vec<_> =
        large.iter().map(|it| (format!("<code>{}</code>", name(&it.name)), it.bytes)).collect();
    if !small.is_empty() {
        let label = units::count(small.len() as u64, "other column");
        parts.push((label, small.iter().map(|column| column.bytes).sum()));
    }
    parts.push(("keys, metadata, checksums".into(), stats.other_bytes));
    let most = parts.iter().map(|part| part.1).max().unwrap_or(0);
    let bars = parts.iter().map(|(label, bytes)| {
        let share = Text(percent(*bytes, file_size));
        bar(
            label,
            *bytes,
            most,
            &format!("{} <span class=share>{share}</span>", units::size(*bytes)),
        )
    });
    format!("<div class=\"bars bytes\">\n{}</div>\n", bars.collect::<String>())
}

pub(super) fn distributions(stats: &Stats) -> String {
    let mut charts = stats.columns.iter().flat_map(|column| {
        // A column of labels gets a chart of its values, and none of their lengths.
        let is_label = column.common.is_some() && column.type_name == "string";
        let varied = column.distributions.iter().filter(move |it| it.bins.len() > 1 && !is_label);
        let common = column.common.iter().filter(|it| it.distinct > 1 || column.seconds.is_some());
        varied.map(|it| histogram(column, it)).chain(common.map(|it| frequent(column, it)))
    });
    match charts.by_ref().take(MAX_CHARTS).collect::<String>() {
        none if none.is_empty() => none,
        shown => format!("<div class=cards>\n{shown}</div>\n{}", more(charts.count(), "chart")),
    }
}

fn card(column: &Column, about: &str, chart: &str, note: &str) -> String {
    format!(
        "<article><h3><code>{}</code> {about}</h3>\n{chart}<p class=note>{}</p></article>\n",
        name(&column.name),
        Text(note)
    )
}

fn histogram(column: &Column, numbers: &Distribution) -> String {
    let most = numbers.bins.iter().copied().fold(1, u64::max) as f64;
    let bins = numbers.bins.iter().enumerate().map(|(bin, &count)| {
        // A bar has a minimum height, so that a single outlier stays visible.
        let height = if count == 0 { 0.0 } else { (count as f64 * 100.0 / most).max(2.0) };
        let start = Text(numbers.unit.show(numbers.bin_start(bin)));
        let count = units::grouped(count);
        format!(
            "<span title=\"from {start}: {count}\"><i style=\"height:{height:.0}%\"></i></span>"
        )
    });
    let ends = numbers.range.into_iter().flat_map(<[_; 2]>::from);
    let ends = ends.map(|end| format!("<span>{}</span>", Text(numbers.unit.show(end))));
    let chart = format!(
        "<div class=histogram>{}</div><div class=axis>{}</div>",
        bins.collect::<String>(),
        ends.collect::<String>()
    );
    let mut note = format!("mean {}", numbers.unit.show(Scalar::Float(numbers.mean())));
    if numbers.is_logarithmic() {
        note += " · logarithmic axis";
    }
    if numbers.not_finite > 0 {
        note += &format!(" · {} NaN or infinite", units::grouped(numbers.not_finite));
    }
    card(column, if numbers.name == "value" { "" } else { numbers.name }, &chart, &note)
}

fn frequent(column: &Column, common: &Common) -> String {
    let most = common.top.first().map_or(0, |top| top.1);
    let bars = common.top.iter().map(|(value, count)| {
        bar(
            &Text(value).to_string(),
            *count,
            most,
            &Text(percent(*count, common.total)).to_string(),
        )
    });
    let chart = format!("<div class=bars>\n{}</div>", bars.collect::<String>());
    card(column, "most common", &chart, &format!("{} different", units::grouped(common.distinct)))
}
