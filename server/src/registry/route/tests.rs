use std::sync::Arc;

use informerd_syntax::{selector::LabelSelector, version::ResourceVersion};

use super::*;
use crate::model::{Fault, Resource};

/// A cache that has seen every change up to `at`.
struct Running {
    version: &'static str,
    scope: Scope,
    on_demand: bool,
    is_held: bool,
    reflector: ReflectorStatus,
}

fn on_demand(namespace: &str, at: &str) -> Running {
    let version = Some(ResourceVersion::new(at));
    let reflector = ReflectorStatus {
        content_version: version.clone(),
        version,
        fault: None,
        ..ReflectorStatus::starting()
    };
    Running {
        version: "v1",
        scope: Scope::of_namespace(namespace),
        on_demand: true,
        is_held: false,
        reflector,
    }
}

fn configured(scope: Scope) -> Running {
    Running { scope, on_demand: false, ..on_demand("", "1") }
}

fn failing(mut cache: Running, reason: FaultReason) -> Running {
    cache.reflector.fault = Some(Fault::new(reason, "no"));
    cache
}

fn request(plural: &str, namespace: &str) -> CacheRequest {
    let resource = Resource {
        version: "v1".into(),
        plural: plural.into(),
        namespaced: true,
        watchable: true,
        ..Resource::default()
    };
    CacheRequest {
        resource: Arc::new(resource),
        namespace: namespace.into(),
        bodies: true,
        ..Default::default()
    }
}

fn try_route(request: &CacheRequest, caches: &[Running], may_start: bool) -> Result<Route, Reason> {
    let candidates: Vec<_> = (caches.iter())
        .map(|cache| {
            let lacks_namespace = matches!(&cache.scope.namespaces,
                Namespaces::Listed(names) if !request.namespace.is_empty() && !names.contains(&request.namespace));
            Candidate {
                version: cache.version,
                scope: &cache.scope,
                on_demand: cache.on_demand,
                is_held: cache.is_held,
                lacks_namespace,
                reflector: (!lacks_namespace).then(|| cache.reflector.clone()),
            }
        })
        .collect();
    route(request, &candidates, may_start).map_err(|error| error.reason)
}

fn pods_in(namespace: &str, caches: &[Running]) -> Route {
    try_route(&request("pods", namespace), caches, true).unwrap()
}

fn to(index: usize) -> Route {
    Route::To { index, counts_as_use: true }
}

#[test]
fn a_configured_cache_that_covers_the_request_goes_before_one_on_demand() {
    let caches = [
        on_demand("", "9"),
        configured(Scope::of_namespace("a")),
        configured(Scope::of_namespace("b")),
    ];
    assert_eq!(
        ["a", "b", "c", ""].map(|namespace| pods_in(namespace, &caches)),
        [1, 2, 0, 0].map(to)
    );
}

#[test]
fn a_request_wider_than_the_cache_is_refused_unless_a_part_will_do() {
    let labels = LabelSelector::parse("app").unwrap();
    for scope in [
        Scope::of_namespace("b"),
        Scope { labels, ..Scope::default() },
        Scope { metadata_only: true, ..Scope::default() },
    ] {
        let caches = [configured(scope)];
        assert_eq!(try_route(&request("pods", "a"), &caches, false), Err(Reason::OutOfScope));
        let loosely = CacheRequest { cached_scope: true, ..request("pods", "a") };
        assert_eq!(try_route(&loosely, &caches, false), Ok(to(0)));
    }
}

#[test]
fn a_dropped_path_is_refused_and_its_parent_may_be_shown_but_not_depended_on() {
    let paths = |text| vec![Path::parse(text).unwrap()];
    let caches = [configured(Scope { drop: paths(".data.big"), ..Scope::default() })];
    let loosely = CacheRequest { cached_scope: true, ..request("pods", "a") };
    let showing =
        |path| try_route(&CacheRequest { shown: paths(path), ..loosely.clone() }, &caches, false);
    assert_eq!(showing(".data.big"), Err(Reason::OutOfScope));
    assert_eq!(showing(".data.big.part"), Err(Reason::OutOfScope));
    assert_eq!(showing(".data"), Ok(to(0)));
    let depending = CacheRequest { inputs: paths(".data").first().into(), ..loosely.clone() };
    assert_eq!(try_route(&depending, &caches, false), Err(Reason::OutOfScope));
}

#[test]
fn another_version_serves_only_if_it_is_configured_and_none_was_spelled_out() {
    let caches = [Running { version: "v2", ..configured(Scope::default()) }];
    assert_eq!(pods_in("a", &caches), to(0));
    let versioned = CacheRequest { versioned: true, ..request("pods", "a") };
    assert_eq!(try_route(&versioned, &caches, false), Ok(Route::Nowhere));
    assert_eq!(
        pods_in("a", &[Running { version: "v2", ..on_demand("", "1") }]),
        Route::Start(Start::AsAsked)
    );
}

#[test]
fn nothing_starts_for_secrets_or_for_a_caller_tied_to_some_namespaces() {
    let tied = CacheRequest {
        namespaces: Some(Scope::of_namespace("a").namespaces),
        ..request("pods", "")
    };
    for request in [request("secrets", "a"), tied] {
        assert_eq!(try_route(&request, &[], true), Ok(Route::Nowhere));
    }
}

#[test]
fn the_fifth_namespace_starts_the_wide_cache_unless_that_is_failing() {
    let mut caches = Vec::from(["a", "b", "c"].map(|namespace| on_demand(namespace, "1")));
    assert_eq!(pods_in("d", &caches), Route::Start(Start::AsAsked));
    caches.push(on_demand("d", "1"));
    assert_eq!(pods_in("d", &caches), to(3));
    assert_eq!(pods_in("e", &caches), Route::Start(Start::Wider));
    caches.push(failing(on_demand("", "1"), FaultReason::Forbidden));
    assert_eq!(pods_in("e", &caches), Route::Start(Start::Narrower));
    assert_eq!(pods_in("", &caches), to(4));
}

#[test]
fn the_wide_cache_takes_over_once_it_has_every_change_of_the_narrow_one() {
    assert_eq!(pods_in("a", &[on_demand("a", "10"), on_demand("", "9")]), to(0));
    assert_eq!(pods_in("a", &[on_demand("a", "10"), on_demand("", "10")]), to(1));
    let down = |at| failing(on_demand("", at), FaultReason::Unreachable);
    assert_eq!(pods_in("a", &[on_demand("a", "10"), down("10")]), to(0));
    assert_eq!(pods_in("a", &[on_demand("a", "10"), down("11")]), to(1), "never back in time");
}

#[test]
fn reads_of_a_watched_namespace_do_not_keep_the_wide_cache_alive() {
    let caches = [Running { is_held: true, ..on_demand("a", "1") }, on_demand("", "2")];
    assert_eq!(pods_in("a", &caches), Route::To { index: 1, counts_as_use: false });
    assert_eq!(pods_in("b", &caches), to(1));
}

#[test]
fn a_cache_with_selectors_serves_only_requests_that_ask_for_one_like_it() {
    let labels = LabelSelector::parse("app").unwrap();
    let plain = CacheRequest { labels: labels.clone(), ..request("pods", "a") };
    let asking = CacheRequest { cache_selected: true, ..plain.clone() };
    let other = CacheRequest { labels: LabelSelector::parse("web").unwrap(), ..asking.clone() };
    let selected = |namespace| {
        let scope = Scope { labels: labels.clone(), ..Scope::of_namespace(namespace) };
        Running { scope, ..on_demand(namespace, "1") }
    };
    let routes = |caches: &[Running]| {
        [&asking, &other, &plain].map(|request| try_route(request, caches, true).unwrap())
    };
    let start = || Route::Start(Start::AsAsked);
    assert_eq!(routes(&[selected("a")]), [to(0), start(), start()]);
    assert_eq!(routes(&[on_demand("", "1")]), [to(0), to(0), to(0)]);
    assert_eq!(routes(&[selected("a"), on_demand("", "9")]), [to(0), to(1), to(1)]);
    let four = ["b", "c", "d", "e"].map(selected);
    assert_eq!(routes(&four), [Route::Start(Start::Wider), start(), start()]);
}
