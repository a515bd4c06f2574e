use tidegate_formats::scalar::{self, DecimalMark};

#[test]
fn numbers_are_read_with_either_mark() {
    let unambiguous =
        [("0,125", 0.125), ("1.234,5", 1234.5), ("1,234.5", 1234.5), ("1'000'000", 1e6), ("−2", -2.0), ("１２", 12.0)];
    for (text, expected) in unambiguous {
        assert_eq!(scalar::number(text, DecimalMark::Unknown), Ok(expected), "{text}");
    }
    assert_eq!(scalar::number("1,500", DecimalMark::Comma), Ok(1.5));
    assert_eq!(scalar::number("1,500", DecimalMark::Point), Ok(1500.0));
    assert_eq!(scalar::number("1.500", DecimalMark::LikelyPoint), Ok(1.5));
    for text in ["", ".", "1,500", "NaN", "1e999", "1 2", "1,2,3", "12 pods", "0x10"] {
        assert!(scalar::number(text, DecimalMark::LikelyPoint).is_err(), "{text}");
    }
}

#[test]
fn durations_take_any_usual_spelling() {
    let cases =
        [("250ms", 250), ("0.1", 100), ("90", 90_000), ("1m30s", 90_000), ("1.5M", 90_000), ("2 days", 172_800_000)];
    for (text, millis) in cases {
        assert_eq!(scalar::duration(text).map(|duration| duration.as_millis()), Ok(millis), "{text}");
    }
    for text in ["-5s", "-5", "1:30", "1 month", "1e300", ""] {
        assert!(scalar::duration(text).is_err(), "{text}");
    }
}

#[test]
fn quantities_are_those_of_kubernetes() {
    for (text, expected) in [("500m", 0.5), ("2k", 2000.0), ("1Gi", 1073741824.0), ("1e3", 1000.0), ("30", 30.0)] {
        assert_eq!(scalar::quantity(text), Ok(expected));
    }
}

#[test]
fn a_range_of_days_may_cross_the_weekend() {
    assert_eq!(scalar::days("Fri–Mon, Wednesday"), Ok([true, false, true, false, true, true, true]));
    assert!(scalar::days("1-5").is_err());
}
