//! What the page must not mislead about, and its ways in by finger, key and address.

use serde_json::json;
use tidegate_core::reading::{Depth, Reading, Unknown};
use tidegate_core::{ConsumerId, Rule};

use super::{FOCUSED, NAMES, it_fits, texts};
use crate::browser::Browser;
use crate::scene::{Scene, rule};

const SECONDS_AGO: &str =
    "(({ariaValueMax, ariaValueNow}) => ariaValueMax - ariaValueNow)(document.querySelector('#plot') ?? {})";

pub async fn all(browser: &mut Browser) {
    an_old_moment_is_shown_as_a_peak_and_unknown_stays_marked(browser).await;
    the_plot_follows_a_finger_and_keeps_a_chosen_moment(browser).await;
    a_budget_names_who_holds_it_and_who_waits(browser).await;
    a_rejected_rule_counts_and_has_a_row(browser).await;
    the_deciding_reason_comes_first_in_local_time(browser).await;
    enter_waits_for_its_results_and_the_address_keeps_the_range(browser).await;
    a_consumer_shows_its_waits_and_its_next_burst(browser).await;
}

async fn a_consumer_shows_its_waits_and_its_next_burst(browser: &mut Browser) {
    let mut scene = Scene::usual().await;
    scene.add_hourly_bursts();
    browser.set_time_zone("Asia/Tokyo").await;
    browser.open(&scene.url("/#/consumers/jobs/batch")).await;
    browser.wait_for_text("[data-key=Forecast] b", "21:00:07").await;
    let shown = browser.evaluate(&texts("aside li.line b")).await;
    let expected = [
        "21:00:07",
        "about 4 tasks, for 4 pods",
        "2 came, 0 did not",
        "16",
        "20 s",
        "21 s, 41 s",
        "50%",
        "0.13 of 8 at peak",
    ];
    assert_eq!(shown, json!(expected));
}

fn waiting(messages: u32) -> Reading {
    Reading::Queue(Depth::new(messages.into(), 0.0))
}

async fn an_old_moment_is_shown_as_a_peak_and_unknown_stays_marked(browser: &mut Browser) {
    let mut scene = Scene::empty().await;
    scene.set_rules(vec![rule("mailer", "mail"), rule("steady", "sms")]);
    scene.read("sms", waiting(1));
    for second in 0..600 {
        let reading = match second {
            1 => waiting(20),
            3 => Reading::Unknown(Unknown::failed("the broker is down")),
            _ => waiting(2 + second % 2),
        };
        scene.read("mail", reading);
        scene.pass();
    }
    browser.set_time_zone("UTC").await;
    for (page, peak) in [("consumers/jobs/mailer", "≥ 20"), ("", "≥ 21")] {
        browser.open(&scene.url(&format!("/#/{page}?range=900"))).await;
        browser.wait_for_text(".key.work b", if page.is_empty() { "4" } else { "3" }).await;
        browser.evaluate("document.querySelector('#plot').focus()").await;
        browser.press("Home").await;
        browser.wait_for_text(".moment", "peak of 08:00:01 to 08:00:09").await;
        browser.wait_for_text(".key.work b", peak).await;
        assert_ne!(browser.evaluate("document.querySelector('.blind').getAttribute('d')").await, "");
    }
}

async fn the_plot_follows_a_finger_and_keeps_a_chosen_moment(browser: &mut Browser) {
    let mut scene = Scene::usual().await;
    browser.resize(390).await;
    browser.open(&scene.url("/#/consumers/jobs/mailer")).await;
    browser.wait_for_text(".moment", "now").await;
    browser.touch("#plot", &[0.5]).await;
    browser.wait_until(SECONDS_AGO, 30).await;
    browser.touch("#plot", &[0.5, 0.6, 0.7, 0.8, 0.9]).await;
    browser.wait_until(SECONDS_AGO, 6).await;
    (0..10).for_each(|_| scene.pass());
    browser.wait_until(SECONDS_AGO, 16).await;
    browser.touch(".tile", &[0.5]).await;
    browser.wait_for_text(".moment", "now").await;
    browser.resize(1280).await;
}

async fn a_budget_names_who_holds_it_and_who_waits(browser: &mut Browser) {
    let mut scene = Scene::empty().await;
    let using = |name, priority| Rule { uses: [("search".into(), 2)].into(), priority, ..rule(name, name) };
    scene.set_rules(vec![using("first", 9), using("second", 0), rule("other", "first")]);
    scene.set_pods("first", 5);
    scene.read("first", waiting(10));
    scene.read("second", waiting(3));
    scene.pass();
    browser.open(&scene.url("/#/")).await;
    browser
        .wait_until(&texts(".holder > *"), json!(["second", "holds 0, wants 6", "first", "holds 10, wants 10"]))
        .await;
    it_fits(browser, "a budget").await;
    browser.open(&scene.url("/#/?search=search")).await;
    browser.wait_until(NAMES, json!(["first", "second"])).await;
}

async fn a_rejected_rule_counts_and_has_a_row(browser: &mut Browser) {
    let scene = Scene::empty().await;
    let id = ConsumerId { namespace: "jobs".into(), name: "mailer".into() };
    scene.shared.lock().rejected = [(id, "line 3: min is above max; lower it".to_owned())].into();
    browser.open(&scene.url("/#/")).await;
    browser.wait_for_text(".tile.bad dd", "1of 0 consumers, 1 rule rejected").await;
    browser.wait_for_text("td.name", "mailerjobs · rule rejected; not scaled").await;
    browser.wait_until(&texts("td.why p"), json!(["lower it", "line 3: min is above max"])).await;
    it_fits(browser, "a rejected rule").await;
}

async fn the_deciding_reason_comes_first_in_local_time(browser: &mut Browser) {
    let mut scene = Scene::empty().await;
    scene.set_rules(vec![rule("mailer", "mail")]);
    scene.set_pods("mailer", 9);
    scene.read("mail", waiting(2));
    scene.pass();
    browser.set_time_zone("Asia/Tokyo").await;
    browser.open(&scene.url("/#/")).await;
    let reason =
        "kept at 9 until 17:01:01, when there is a full scale-down window of readings; wants 2 for 2 messages in mail";
    browser.wait_for_text("td.why p", reason).await;
}

async fn enter_waits_for_its_results_and_the_address_keeps_the_range(browser: &mut Browser) {
    let scene = Scene::usual().await;
    browser.open(&scene.url("/#/")).await;
    browser.wait_until(NAMES, json!(["webhooks", "indexer", "mailer"])).await;
    // In one turn of the page's loop, so that no answer can come between the two.
    let type_and_enter = "const box = document.querySelector('#search'); box.focus(); box.value = 'mailer';
        box.dispatchEvent(new Event('input', {bubbles: true}));
        box.dispatchEvent(new KeyboardEvent('keydown', {key: 'Enter', bubbles: true})); document.activeElement.id";
    assert_eq!(browser.evaluate(type_and_enter).await, "search");
    browser.wait_until(FOCUSED, "mailer").await;

    browser.evaluate("document.querySelector('[data-range=\"3600\"]').click()").await;
    browser.press("Enter").await;
    browser.wait_for_text("h1", "mailer").await;
    browser.reload().await;
    browser.wait_for_text("[aria-pressed=true]", "1h").await;

    browser.open(&scene.url("/#/consumers/jobs/nobody")).await;
    browser.wait_for_text("#vitals .badge", "not found").await;
}
