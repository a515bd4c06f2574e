//! Trace files, as people and spreadsheets write them.

use tidegate_sim::{Conditions, Scenario, Trace};

use crate::scene::one;

fn read(text: &str) -> Result<Trace, String> {
    Trace::read(text.as_bytes()).map_err(|error| error.to_string())
}

#[test]
fn ordinary_forms_of_one_trace_read_the_same() {
    let clean = read("arrival,duration,queue\n0,1.5,mail\n2.25,90,mail\n").unwrap();
    for form in [
        "arrival,duration,queue\n2.25,90,mail\n0,1.5,mail",
        "\u{feff}Arrival;Duration;Queue\r\n0;1,5;mail\r\n;;\r\n2,25;90;mail\r\n",
        "Tasks of Monday\n\nqueue\tid\tduration (s)\tarrival\nmail\t1\t1.5\t0\n mail \t2\t90\t2.25\n",
        "arrival (ms),duration [ms],queue\n0,1500,mail\n2250,90000,mail",
        "arrival (in ms),duration (min.),queue\n0,0.025,mail\n2250,1.5,mail",
        "arrival,duration,queue\n0,1500ms,mail\n2.25,00:01:30,mail",
        "arrival,duration,queue\n2024-01-01T00:00:00Z,1.5,mail\n2024-01-01T01:00:02.25+01:00,90,mail",
        "arrival,duration,queue\n2024-01-01 00:00:00,1.5,mail\n2024-01-01 00:00:02.250,90,mail",
        "arrival,duration,queue\n1704067200,1.5,mail\n1704067202.25,90,mail",
    ] {
        let figures = |trace: &Trace| (trace.tasks(), trace.work_hours(), trace.span_hours());
        assert_eq!(read(form).as_ref().map(figures), Ok(figures(&clean)), "{form}");
    }
}

#[test]
fn arrivals_may_be_in_days_as_spreadsheets_count_them() {
    assert_eq!(read("arrival (days),duration,queue\n0,1,mail\n0.5,1,mail").unwrap().span_hours(), 12.0);
}

#[test]
fn a_mistake_is_named_with_its_line() {
    for (rows, expected) in [
        ("", "line 2: no task follows the header"),
        ("0,1,a\n\n1,-2,a", "line 4: the duration -2 is negative"),
        ("0,1,a\n2025-01-01T00:00:00Z,1,a", "line 3: the arrival is an ISO 8601 time with an offset, but on line 2"),
        ("2025-01-01T00:00Z,1,a\n2025-01-01T00:00,1,a", "line 3: the arrival is an ISO 8601 time without an offset"),
        ("01/02/2025 10:00,1,a", "line 2: the arrival is not an ISO 8601 time"),
        ("1735689600000,1,a", "line 2: the arrival is centuries away"),
        ("NaN,1,a", "line 2: arrival: `NaN` is not a number"),
        ("0,inf,a", "line 2: duration: `inf` is not a duration"),
        ("0,1e9,a", "line 2: the duration is over 30 days"),
        ("0,,a", "line 2: the duration is missing"),
        ("0,1", "line 2: the queue is missing"),
        ("0,1,5,a", "line 2: the row has more cells than the header"),
        ("0,\"1,500\",a", "line 2: duration: `1,500` could mean 1500 or 1.5"),
    ] {
        let error = read(&format!("arrival,duration,queue\n{rows}")).unwrap_err();
        assert!(error.starts_with(expected), "{rows}: {error}");
    }
    assert!(read("").unwrap_err().starts_with("line 1: it is empty"));
    assert!(read("0,1,a\n").unwrap_err().starts_with("line 1: no header row"));
}

#[test]
fn a_queue_that_no_rule_names_is_refused_at_its_first_line() {
    let trace = read("arrival,duration,queue\n5,1,mail\n9,1,sms\n0,1,sms").unwrap();
    let error =
        Scenario::new(one("min: 0, max: 1, queues: [{name: mail, threshold: 1}]"), trace, Conditions::default());
    assert!(error.err().unwrap().to_string().starts_with("line 3: no rule names the queue \"sms\""));
}

#[test]
fn the_example_day_is_the_same_for_any_queues() {
    let (one, three) = (Trace::example_day(&["a"]), Trace::example_day(&["a", "b", "c"]));
    assert_eq!((one.tasks(), one.work_hours()), (three.tasks(), three.work_hours()));
    assert_eq!(one.tasks(), 24_763);
}
