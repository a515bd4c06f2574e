//! The dashboard's files, compiled in. The page draws itself from the JSON API.

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;

const SCRIPT: &str = "text/javascript; charset=utf-8";

const FILES: [(&str, &str, &str); 11] = [
    ("/", "text/html; charset=utf-8", include_str!("../assets/index.html")),
    ("/assets/icon.svg", "image/svg+xml", include_str!("../assets/icon.svg")),
    ("/assets/style.css", "text/css; charset=utf-8", include_str!("../assets/style.css")),
    ("/assets/main.js", SCRIPT, include_str!("../assets/main.js")),
    ("/assets/dom.js", SCRIPT, include_str!("../assets/dom.js")),
    ("/assets/format.js", SCRIPT, include_str!("../assets/format.js")),
    ("/assets/parts.js", SCRIPT, include_str!("../assets/parts.js")),
    ("/assets/plot.js", SCRIPT, include_str!("../assets/plot.js")),
    ("/assets/usage.js", SCRIPT, include_str!("../assets/usage.js")),
    ("/assets/fleet.js", SCRIPT, include_str!("../assets/fleet.js")),
    ("/assets/consumer.js", SCRIPT, include_str!("../assets/consumer.js")),
];

pub(crate) fn router() -> Router {
    FILES.into_iter().fold(Router::new(), |router, (path, kind, text)| {
        router.route(path, get(move || async move { ([(CONTENT_TYPE, kind)], text) }))
    })
}
