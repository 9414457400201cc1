//! Clients of the Kubernetes API, and lists that state their version.

use super::*;

const SERVED: HttpStep = HttpStep::Opened { served: true };
const PASSED_ON: HttpStep = HttpStep::Opened { served: false };

fn sent(change: Change, version: u64) -> HttpStep {
    HttpStep::Event(change, object(version))
}

fn list(floor: u64, version: u64, items: &[u64]) -> Vec<HttpStep> {
    let mut steps = vec![HttpStep::Listing { floor }, SERVED];
    steps.extend(items.iter().map(|&version| sent(Added, version)));
    steps.push(HttpStep::Listed { version });
    steps
}

/// What a client with no selector sees after an empty list.
fn events() -> Vec<HttpStep> {
    let changes = [Added, Added, Modified, Modified, Deleted, Added, Modified, Added];
    changes.into_iter().zip(1..).map(|(change, version)| sent(change, version)).collect()
}

fn reflect(filter: Filter, steps: &[HttpStep]) -> Result<HttpCounts, Rule> {
    let truth = truth_until(8);
    let mut reflector = Reflector::default();
    let mut counts = HttpCounts::default();
    let steps = [&[HttpStep::Joined(filter)], steps].concat();
    let fed = reflector.feed(&truth, &steps, &mut counts);
    fed.and_then(|()| reflector.check_at_rest(&truth)).map_err(|violation| violation.rule)?;
    Ok(counts)
}

fn edited(edit: impl FnOnce(&mut Vec<HttpStep>)) -> Result<(), Rule> {
    let mut steps = events();
    edit(&mut steps);
    reflect(Filter::default(), &[list(0, 0, &[]), steps].concat()).map(drop)
}

fn inserted(index: usize, extra: &[HttpStep]) -> Result<(), Rule> {
    edited(|steps| _ = steps.splice(index..index, extra.iter().cloned()))
}

#[test]
fn a_right_history_passes_and_only_what_the_cache_sent_counts_as_served() {
    let steps = [
        &list(0, 1, &[1])[..],
        &[PASSED_ON, sent(Added, 2), HttpStep::Bookmark(2)],
        &[SERVED, sent(Modified, 3), HttpStep::Bookmark(3), HttpStep::Error(410)],
        &list(3, 6, &[6, 4]),
        &events()[6..],
    ];
    let counts = HttpCounts {
        served_lists: 2,
        served_events: 3,
        served_bookmarks: 1,
        served_expiries: 1,
        passed_on_events: 1,
    };
    assert_eq!(reflect(Filter::default(), &steps.concat()), Ok(counts));
}

#[test]
fn any_lost_repeated_or_reordered_event_is_found_also_across_a_reconnect() {
    for index in 0..8 {
        assert_eq!(edited(|steps| steps[index] = SERVED), Err(Rule::Lost), "{index}");
        let again = [events().remove(index), SERVED];
        assert_eq!(inserted(index, &again), Err(Rule::Repeated), "{index}");
    }
    for index in 0..7 {
        assert_eq!(edited(|steps| steps.swap(index, index + 1)), Err(Rule::Reordered), "{index}");
    }
}

#[test]
fn a_wrong_body_type_or_version_is_found() {
    let third = |object| edited(|steps| steps[2] = HttpStep::Event(Modified, object));
    assert_eq!(third(Object { digest: 1, ..object(3) }), Err(Rule::Invented));
    assert_eq!(third(Object { version: 9, ..object(3) }), Err(Rule::Invented));
    assert_eq!(edited(|steps| steps[5] = sent(Modified, 6)), Err(Rule::WrongType));
}

#[test]
fn leaving_a_selector_is_a_delete_of_the_old_body_at_the_new_version() {
    let ending = |last: &[HttpStep]| {
        let red = Filter { color: Some("red".into()), ..Filter::default() };
        reflect(red, &[&list(0, 6, &[4, 6]), last].concat()).map(drop)
    };
    let old_body = Object { version: 7, ..object(4) };
    let left = HttpStep::Event(Deleted, old_body.clone());
    assert_eq!(ending(&[left.clone(), HttpStep::Bookmark(8)]), Ok(()));
    assert_eq!(ending(&[sent(Deleted, 7)]), Err(Rule::WrongOld));
    assert_eq!(ending(&[sent(Deleted, 4)]), Err(Rule::Repeated));
    assert_eq!(ending(&[HttpStep::Event(Modified, old_body)]), Err(Rule::WrongType));
    assert_eq!(ending(&[]), Err(Rule::Lost));
    assert_eq!(ending(&[left, sent(Added, 8)]), Err(Rule::Unfiltered));
}

#[test]
fn a_bookmark_is_neither_below_the_client_nor_ahead_of_an_event() {
    assert_eq!(inserted(3, &[HttpStep::Bookmark(3)]), Ok(()));
    assert_eq!(inserted(3, &[HttpStep::Bookmark(2)]), Err(Rule::WentBack));
    assert_eq!(inserted(3, &[HttpStep::Bookmark(4)]), Err(Rule::Lost));
    assert_eq!(inserted(8, &[HttpStep::Bookmark(20), HttpStep::Bookmark(19)]), Err(Rule::WentBack));
}

#[test]
fn a_bookmark_from_the_future_does_not_excuse_the_writes_of_a_later_round() {
    let mut reflector = Reflector::default();
    let steps = [list(0, 2, &[1, 2]), vec![HttpStep::Bookmark(20)]].concat();
    assert_eq!(reflector.feed(&truth_until(2), &steps, &mut HttpCounts::default()), Ok(()));
    assert_eq!(reflector.check_at_rest(&truth_until(3)).unwrap_err().rule, Rule::Lost);
}

#[test]
fn the_cache_sends_no_error_but_410() {
    assert_eq!(inserted(8, &[HttpStep::Error(410)]), Ok(()));
    assert_eq!(inserted(8, &[HttpStep::Error(500)]), Err(Rule::Protocol));
    assert_eq!(inserted(8, &[PASSED_ON, HttpStep::Error(500)]), Ok(()));
}

#[test]
fn a_list_is_the_state_at_its_own_version_and_as_recent_as_asked() {
    let verdict = |list: Vec<HttpStep>| reflect(Filter::default(), &list).map(drop);
    assert_eq!(verdict(list(8, 9, &[6, 7, 8])), Ok(()));
    assert_eq!(verdict(list(0, 7, &[6, 7, 8])), Err(Rule::TornSnapshot));
    assert_eq!(verdict(list(0, 8, &[6, 7])), Err(Rule::TornSnapshot));
    assert_eq!(verdict(list(0, 8, &[6, 7, 8, 8])), Err(Rule::TornSnapshot));
    assert_eq!(verdict(list(8, 7, &[6, 7])), Err(Rule::StaleRead));
}

#[test]
fn initial_events_are_all_added_and_end_once() {
    let listing = HttpStep::Listing { floor: 0 };
    assert_eq!(inserted(8, &[listing.clone(), SERVED]), Err(Rule::Protocol));
    assert_eq!(inserted(8, &[HttpStep::Listed { version: 8 }]), Err(Rule::Protocol));
    for early in [sent(Modified, 7), HttpStep::Bookmark(8)] {
        let mut steps = list(0, 8, &[6, 7, 8]);
        steps.insert(3, early);
        assert_eq!(inserted(8, &steps), Err(Rule::Protocol));
    }
}

#[test]
fn a_consistent_read_has_every_write_that_was_acknowledged_before_it() {
    let read = |floor, version, items: &[u64]| {
        let objects = items.iter().copied().map(object).collect();
        let filter = Filter { namespace: Some("n".into()), ..Filter::default() };
        let verdict = Snapshot { floor, version, objects }.check(&truth_until(8), &filter);
        verdict.map_err(|violation| violation.rule)
    };
    assert_eq!(read(7, 8, &[7, 6]), Ok(()));
    assert_eq!(read(7, 6, &[4, 6]), Err(Rule::StaleRead));
    assert_eq!(read(7, 7, &[4, 6]), Err(Rule::TornSnapshot));
}

#[test]
fn a_list_of_one_namespace_need_not_reach_a_rests_last_write_in_another() {
    let mut truth = truth_until(7);
    let object = Object { key: "other/a".into(), ..object(8) };
    truth.record(Write { old: None, deleted: false, object });
    truth.forget();
    let verdict = |namespace: Option<&str>, floor, version| {
        let filter = Filter { namespace: namespace.map(Into::into), ..Filter::default() };
        let steps = [vec![HttpStep::Joined(filter)], list(floor, version, &[6, 7])].concat();
        let fed = Reflector::default().feed(&truth, &steps, &mut HttpCounts::default());
        fed.map_err(|violation| violation.rule)
    };
    assert_eq!(verdict(Some("n"), 0, 7), Ok(()));
    assert_eq!(verdict(Some("n"), 0, 6), Err(Rule::StaleRead));
    assert_eq!(verdict(Some("n"), 8, 7), Err(Rule::StaleRead));
    assert_eq!(verdict(None, 0, 7), Err(Rule::StaleRead));
}
