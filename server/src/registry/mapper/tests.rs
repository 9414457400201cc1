use super::*;

fn found(resources: &[(&str, &str, &str, &str)]) -> Found {
    let resource = |&(group, version, kind, short): &(&str, &str, &str, &str)| Resource {
        group: group.into(),
        version: version.into(),
        plural: format!("{}s", kind.to_lowercase()),
        kind: kind.into(),
        short_names: vec![short.into()],
        ..Resource::default()
    };
    Found { resources: resources.iter().map(resource).collect(), failed_groups: Vec::new() }
}

#[test]
fn ties_are_settled_as_in_kubectl() {
    let served = found(&[
        ("", "v1", "Event", "ev"),
        ("events.k8s.io", "v1", "Event", "ev"),
        ("a.io", "v2", "Widget", "gadgets"),
        ("a.io", "v1", "Widget", "gadgets"),
        ("b.io", "v1", "Gadget", "g"),
    ]);
    let mapper = RestMapper::default().updated(served, true, &[]);
    for (spelling, expected) in [
        ("EV", "v1/events"),
        ("v1/Event", "v1/events"),
        ("events.v1.", "v1/events"),
        ("ev.events", "events.k8s.io/v1/events"),
        ("widgets.a.io", "a.io/v2/widgets"),
        ("Widget.v1.a.io", "a.io/v1/widgets"),
        ("gadgets", "b.io/v1/gadgets"),
    ] {
        assert_eq!(mapper.find(spelling).unwrap().resource.to_string(), expected);
    }
    assert!(mapper.find("a.io/v3/widgets").is_none());
    assert!(mapper.explain("wigdets").message.contains("did you mean a.io/v2/widgets"));
}

#[test]
fn only_a_complete_answer_removes_a_resource() {
    let mapper = RestMapper::default().updated(found(&[("a.io", "v1", "Widget", "w")]), true, &[]);
    let failed = Found { failed_groups: vec!["a.io".into()], ..found(&[]) };
    assert!(mapper.updated(failed, true, &[]).find("w").is_some());
    assert!(mapper.updated(found(&[]), false, &[]).find("w").is_some());
    assert!(mapper.updated(found(&[]), true, &[]).find("w").is_none());
}

fn using(mapper: &RestMapper, spelling: &str, is_unserved: bool) -> [InUse; 1] {
    [InUse { resource: mapper.find(spelling).unwrap().resource, is_unserved }]
}

fn meaning(mapper: &RestMapper, spelling: &str) -> String {
    mapper.find(spelling).map(|name| name.resource.to_string()).unwrap_or_default()
}

#[test]
fn a_name_in_use_is_not_taken_by_another_group_and_the_log_says_so_once() {
    let first = RestMapper::default().updated(found(&[("z.io", "v1", "Pool", "p")]), true, &[]);
    let both = || found(&[("a.io", "v1", "Pool", "p"), ("z.io", "v1", "Pool", "p")]);
    let in_use = using(&first, "pools", false);

    let second = first.updated(both(), true, &in_use);
    for spelling in ["pools", "Pool", "p"] {
        assert_eq!(meaning(&second, spelling), "z.io/v1/pools");
    }
    assert_eq!(meaning(&second, "pools.a.io"), "a.io/v1/pools");
    assert_eq!(second.ambiguities_since(&first, &in_use).len(), 1);

    let third = second.updated(both(), true, &in_use);
    assert_eq!(meaning(&third, "pools"), "z.io/v1/pools");
    assert!(third.ambiguities_since(&second, &in_use).is_empty());
    assert_eq!(meaning(&third.updated(both(), true, &[]), "pools"), "a.io/v1/pools");
}

#[test]
fn a_resource_in_use_outlasts_a_discovery_that_lacks_it() {
    let first = RestMapper::default().updated(found(&[("z.io", "v1", "Pool", "p")]), true, &[]);
    let rival = found(&[("a.io", "v1", "Pool", "p")]);
    assert_eq!(
        meaning(&first.updated(rival, true, &using(&first, "p", true)), "p"),
        "z.io/v1/pools"
    );
}

#[test]
fn a_version_in_use_gives_way_only_once_its_cache_gets_404() {
    let first = RestMapper::default().updated(found(&[("a.io", "v1", "Pool", "p")]), true, &[]);
    let (v1, v2) = (("a.io", "v1", "Pool", "p"), ("a.io", "v2", "Pool", "p"));
    for (served, is_unserved, expected) in
        [(&[v2, v1][..], false, "v1"), (&[v2], false, "v1"), (&[v2], true, "v2")]
    {
        let next = first.updated(found(served), true, &using(&first, "p", is_unserved));
        assert_eq!(meaning(&next, "pools"), format!("a.io/{expected}/pools"));
    }
}

#[test]
fn a_resource_that_changes_its_scope_is_another_one() {
    let first = RestMapper::default().updated(found(&[("a.io", "v1", "Pool", "p")]), true, &[]);
    let in_use = using(&first, "p", false);
    let mut changed = found(&[("a.io", "v1", "Pool", "p")]);
    changed.resources[0].namespaced = true;
    let next = first.updated(changed, true, &in_use);
    assert!(first.serves(&in_use[0].resource) && !next.serves(&in_use[0].resource));
    assert!(next.find("p").unwrap().resource.namespaced);
}

#[test]
fn a_miss_is_not_believed_if_the_name_may_be_in_a_group_that_failed() {
    let failed = Found { failed_groups: vec!["metrics.io".into()], ..found(&[]) };
    let mapper = RestMapper::default().updated(failed, true, &[]);
    for spelling in [
        "gauges",
        "gauges.metrics",
        "gauges.metrics.io",
        "gauges.v1.metrics.io",
        "metrics.io/v1/gauges",
    ] {
        assert_eq!(mapper.explain(spelling).reason, FaultReason::Upstream, "{spelling}");
    }
    for spelling in ["gauges.other.io", "v1/gauges", "other.io/v1/gauges"] {
        assert_eq!(mapper.explain(spelling).reason, FaultReason::NotServed, "{spelling}");
    }
}
