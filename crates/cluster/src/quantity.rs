//! Kubernetes quantities, such as `250m`, `1.5Gi` and `12e6`.

const SUFFIXES: [(&str, f64); 15] = [
    ("Ki", 1024.0),
    ("Mi", (1_u64 << 20) as f64),
    ("Gi", (1_u64 << 30) as f64),
    ("Ti", (1_u64 << 40) as f64),
    ("Pi", (1_u64 << 50) as f64),
    ("Ei", (1_u64 << 60) as f64),
    ("n", 1e-9),
    ("u", 1e-6),
    ("m", 1e-3),
    ("k", 1e3),
    ("M", 1e6),
    ("G", 1e9),
    ("T", 1e12),
    ("P", 1e15),
    ("E", 1e18),
];

/// `None` unless it is a finite amount of zero or more.
pub fn parse(text: &str) -> Option<f64> {
    let suffixed = SUFFIXES.iter().find_map(|(suffix, unit)| Some((text.strip_suffix(suffix)?, *unit)));
    let (number, unit) = suffixed.unwrap_or((text, 1.0));
    // Dividing keeps 700000000n at exactly 0.7, which multiplying by 1e-9 does not.
    let scale = |number: f64| if unit < 1.0 { number / unit.recip().round() } else { number * unit };
    number.parse().ok().map(scale).filter(|amount| amount.is_finite() && *amount >= 0.0)
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn every_notation_is_read() {
        let cases = [("2", 2.0), ("250m", 0.25), ("700000000n", 0.7), ("1.5Ki", 1536.0), ("12e6", 12e6), ("1E", 1e18)];
        for (text, amount) in cases {
            assert_eq!(parse(text), Some(amount), "{text}");
        }
    }

    #[test]
    fn what_is_not_an_amount_is_not_zero() {
        for text in ["", "m", "NaN", "inf", "-1", "1 Gi", "1e999"] {
            assert_eq!(parse(text), None, "{text}");
        }
    }
}
