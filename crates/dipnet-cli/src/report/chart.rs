//! Stacked column charts as inline SVG.

use std::fmt::Write;

const HEIGHT: f64 = 130.0;
const LEFT: f64 = 48.0;
const TOP: f64 = 8.0;
const RIGHT: f64 = 24.0;
const BOTTOM: f64 = 22.0;

/// One layer of a chart: its CSS class, and its value in each column.
pub type Layer = (&'static str, Vec<f64>);

/// Draws `columns` columns in `width` pixels. `label` names the left edge of a column, and is trusted as markup.
pub fn stacked(layers: &[Layer], columns: usize, width: f64, label: impl Fn(usize) -> String) -> String {
    let columns = columns.max(1);
    let height_at = |layers: &[Layer], n: usize| layers.iter().filter_map(|(_, values)| values.get(n)).sum::<f64>();
    let ceiling = round_up((0..columns).map(|n| height_at(layers, n)).fold(0.0, f64::max));
    let x = |n: usize| LEFT + (width - LEFT - RIGHT) * n as f64 / columns as f64;
    let y = |value: f64| TOP + HEIGHT * (1.0 - value / ceiling);

    let mut svg = format!("<svg viewBox=\"0 0 {width} {}\" role=\"img\">", TOP + HEIGHT + BOTTOM);
    for value in [0.0, ceiling / 2.0, ceiling] {
        let (y, end) = (y(value), x(columns));
        let _ = write!(svg, "<path class=\"grid\" d=\"M{LEFT} {y}H{end}\"/>");
        let _ = write!(svg, "<text x=\"{}\" y=\"{}\" text-anchor=\"end\">{value}</text>", LEFT - 6.0, y + 4.0);
    }
    // The tallest outline goes first, and each lower one is painted over it.
    for top in (0..layers.len()).rev() {
        let _ = write!(svg, "<path class=\"{}\" d=\"M{LEFT} {}", layers[top].0, y(0.0));
        for n in 0..columns {
            let _ = write!(svg, "V{:.1}H{:.1}", y(height_at(&layers[..=top], n)), x(n + 1));
        }
        let _ = write!(svg, "V{}Z\"/>", y(0.0));
    }
    // A power of two, since slices of time and classes of latency both come in doublings.
    for n in (0..=columns).step_by(columns.div_ceil(width as usize / 80).next_power_of_two()) {
        let _ =
            write!(svg, "<text x=\"{:.1}\" y=\"{}\" text-anchor=\"middle\">{}</text>", x(n), y(0.0) + 16.0, label(n));
    }
    svg + "</svg>"
}

/// The lowest round number that is at least `value`, and at least 1.
fn round_up(value: f64) -> f64 {
    let unit = 10f64.powf(value.max(1.0).log10().floor());
    [1.0, 2.0, 3.0, 4.0, 6.0, 8.0].into_iter().map(|n| n * unit).find(|&round| round >= value).unwrap_or(10.0 * unit)
}
