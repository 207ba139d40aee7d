//! The figures as HTML.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use html_escape::encode_text;

use crate::follower::Sales;

pub fn render(all: &BTreeMap<String, Sales>, changed: &BTreeSet<String>) -> String {
    let total = |figure: fn(&Sales) -> i64| all.values().map(figure).sum::<i64>();
    let (revenue, orders, items) = (
        dollars(total(|sales| sales.cents)),
        grouped(total(|sales| sales.orders)),
        grouped(total(|sales| sales.items)),
    );
    let mut ranked = Vec::from_iter(all);
    ranked.sort_by_key(|(_, sales)| Reverse(sales.cents));
    let best = ranked.first().map_or(1, |(_, sales)| sales.cents.max(1));
    let rows: String =
        ranked.iter().map(|&(product, sales)| row(product, sales, best, changed.contains(product))).collect();
    format!(
        r#"<dl>
          <div><dt>Revenue</dt><dd id="revenue">{revenue}</dd></div>
          <div><dt>Orders</dt><dd id="orders">{orders}</dd></div>
          <div><dt>Items sold</dt><dd>{items}</dd></div>
        </dl>
        <table>
          <thead><tr><th>Product</th><td></td><th>Orders</th><th>Revenue</th></tr></thead>
          <tbody>{rows}</tbody>
        </table>"#
    )
}

fn row(product: &str, sales: &Sales, best: i64, is_changed: bool) -> String {
    let (class, percent) = (if is_changed { "changed" } else { "" }, 100.0 * sales.cents as f64 / best as f64);
    let (product, orders, revenue) = (encode_text(product), grouped(sales.orders), dollars(sales.cents));
    format!(
        r#"<tr class="{class}">
          <th>{product}</th>
          <td class="bar"><div style="width: {percent:.1}%"></div></td>
          <td>{orders}</td>
          <td>{revenue}</td>
        </tr>"#
    )
}

/// Like `12,345`.
fn grouped(number: i64) -> String {
    if number.abs() < 1000 {
        number.to_string()
    } else {
        format!("{},{:03}", grouped(number / 1000), (number % 1000).abs())
    }
}

fn dollars(cents: i64) -> String {
    format!("{}${}.{:02}", if cents < 0 { "-" } else { "" }, grouped(cents.abs() / 100), cents.abs() % 100)
}
