//! The table and the chart from which `docs/performance.md` takes its figures.

use std::fmt::Write;
use std::time::Duration;

pub const HEAD: &str =
    "| Measure | tabmux | Peer | Floor | Goal | Met |\n|---|---|---|---|---|---|";

/// `met` is `None` when the goal is set by the peer and there is none.
pub fn row<const N: usize>(
    measure: &str,
    figures: [Option<String>; N],
    goal: &str,
    met: Option<bool>,
) {
    let met = met.map_or("", |met| if met { "yes" } else { "**no**" });
    let figures = figures.map(Option::unwrap_or_default).join(" | ");
    println!("| {measure} | {figures} | {goal} | {met} |");
}

pub fn own_row(measure: &str, figure: String, goal: &str, met: bool) {
    row(measure, [Some(figure), None, None], goal, Some(met));
}

pub fn time(time: Duration) -> String {
    match time.as_secs_f64() * 1e6 {
        us @ ..1000.0 => format!("{us:.0} µs"),
        us @ ..100_000.0 => format!("{:.1} ms", us / 1000.0),
        us => format!("{:.0} ms", us / 1000.0),
    }
}

pub fn memory(kib: u64) -> String {
    match kib {
        ..1024 => format!("{kib} KiB"),
        1024..102_400 => format!("{:.1} MiB", kib as f64 / 1024.0),
        _ => format!("{} MiB", kib / 1024),
    }
}

pub fn percentile(times: &mut [Duration], percent: usize) -> Duration {
    times.sort();
    times[times.len() * percent / 100]
}

/// Memory in KiB against sessions, on a scale of logarithms, where both lines can be read.
pub fn chart(series: &[(&str, Vec<(usize, u64)>)]) -> String {
    let x = |sessions: usize| 80.0 + sessions as f64 * 9.0;
    let y = |kib: u64| 290.0 - (kib as f64 / 1024.0).log10() * 72.0;
    let mut svg = String::from(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 700 340' font-family='sans-serif' font-size='13' fill='#333'>\n\
         <rect width='700' height='340' fill='#fff'/>\n\
         <text x='80' y='22' font-weight='bold'>Memory (PSS) of all processes, on a logarithmic scale</text>\n\
         <text x='305' y='330' text-anchor='middle'>sessions</text>\n",
    );
    for mib in [1, 10, 100, 1000] {
        let y = y(mib * 1024);
        writeln!(
            svg,
            "<path d='M80 {y}H530' stroke='#ddd'/><text x='72' y='{}' text-anchor='end'>{mib} MiB</text>",
            y + 4.0
        )
        .unwrap();
    }
    for sessions in [1, 10, 20, 30, 40, 50] {
        writeln!(
            svg,
            "<text x='{}' y='310' text-anchor='middle'>{sessions}</text>",
            x(sessions)
        )
        .unwrap();
    }
    for ((name, points), colour) in series.iter().zip(["#1f5fd1", "#b8551f"]) {
        let line: Vec<_> = points
            .iter()
            .map(|&(n, kib)| format!("{},{:.1}", x(n), y(kib)))
            .collect();
        writeln!(
            svg,
            "<polyline points='{}' fill='none' stroke='{colour}' stroke-width='2.5'/>",
            line.join(" ")
        )
        .unwrap();
        let &(n, kib) = points.last().unwrap();
        writeln!(
            svg,
            "<text x='{}' y='{:.0}' fill='{colour}'>{name}: {}</text>",
            x(n) + 10.0,
            y(kib) + 4.0,
            memory(kib)
        )
        .unwrap();
    }
    svg + "</svg>\n"
}
