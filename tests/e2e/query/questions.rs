//! Filters, counts, sorts and pages, against a plain model of the objects.

use std::collections::BTreeMap;

use informerd_proto::v1::{
    CountRequest, CountResponse, PageRequest, PageResponse, WatchCountRequest, WatchCountResponse,
};
use informerd_tests::within;
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use tonic::{Code, Streaming};

use super::*;
use crate::fixture::assert_refused;

/// Each is in ascending order, and not in that of its text.
const SIZES: [&str; 5] = ["250m", "9", "10", "1G", "1Gi"];
const TIMES: [&str; 3] =
    ["2026-01-01T09:00:00+09:00", "2026-01-01T01:00:00Z", "2026-01-01T01:00:00.5Z"];
const HOSTS: [&str; 3] = ["node-2", "node-10", "node-10a"];

/// One ConfigMap. A number is a position in the list of that name.
#[derive(Clone)]
struct Row {
    tier: Option<&'static str>,
    size: Option<usize>,
    time: usize,
    host: usize,
}

type Model = BTreeMap<String, Row>;
type Test = fn(&Row) -> bool;
type Values = fn(&Row) -> Vec<&'static str>;
type Rank = fn(&Row) -> (Option<usize>, usize);
/// The total, the groups, and the objects in no group.
type Counts = (u64, BTreeMap<String, u64>, u64);

const FILTERS: [(&str, Test); 4] = [
    ("", |_| true),
    ("quantity(object.data.size).isGreaterThan(quantity('9'))", |row| row.size > Some(1)),
    ("object.?metadata.labels.tier.orValue('') != 'web'", |row| row.tier != Some("web")),
    (
        "timestamp(object.data.time) < timestamp('2026-01-01T01:00:00Z') || object.data.host.endsWith('a')",
        |row| row.time == 0 || row.host == 2,
    ),
];
const GROUPS: [(&str, Values); 4] = [
    (".data.size", |row| row.size.map(|size| SIZES[size]).into_iter().collect()),
    ("label:tier", |row| row.tier.into_iter().collect()),
    (".data.host,.metadata.labels.tier", |row| {
        row.tier.into_iter().chain([HOSTS[row.host]]).collect()
    }),
    ("cel([object.metadata.labels.tier, 'any', 'any'])", |row| {
        row.tier.map_or(vec![], |tier| vec![tier, "any"])
    }),
];
const ORDERS: [(&str, Rank); 5] = [
    ("", |_| (None, 0)),
    (".data.size", |row| (row.size, 0)),
    ("{.data.time}", |row| (Some(row.time), 0)),
    ("cel(quantity(object.data.size))", |row| (row.size, 0)),
    ("cel([object.data.host, timestamp(object.data.time)])", |row| (Some(row.host), row.time)),
];

struct Lab {
    s: Setup,
    model: Model,
    random: StdRng,
}

impl Lab {
    async fn start(seed: u64, config: &str) -> Self {
        let s = Setup::start("configmaps", config).await;
        let mut lab = Self { s, model: Model::new(), random: StdRng::seed_from_u64(seed) };
        lab.change(40).await;
        lab
    }

    /// Makes random changes, and waits until the cache has them.
    async fn change(&mut self, count: usize) {
        for left in (0..count).rev() {
            let random = &mut self.random;
            let name = format!("o{}", random.random_range(0..30));
            let row = Row {
                tier: *[None, Some("web"), Some("db")].choose(random).unwrap(),
                size: random.random_range(0..=SIZES.len()).checked_sub(1),
                time: random.random_range(0..TIMES.len()),
                host: random.random_range(0..HOSTS.len()),
            };
            let mut data =
                json!({"time": TIMES[row.time], "host": HOSTS[row.host], "left": left.to_string()});
            row.size.into_iter().for_each(|size| data["size"] = SIZES[size].into());
            let labels = row.tier.map_or(json!({}), |tier| json!({"tier": tier}));
            let mut object = labelled(&name, labels, data);
            object["metadata"]["namespace"] = self.s.namespace.clone().into();
            if left > 0 && random.random_bool(0.3) && self.model.remove(&name).is_some() {
                self.s.api.delete(&object).await;
                continue;
            }
            let written = self.s.api.apply(&object).await;
            self.model.insert(name, row);
            if left == 0 {
                self.s.cached(written).await;
            }
        }
    }

    fn counts(&self, test: Test, values: Values) -> Counts {
        let rows: Vec<_> = self.model.values().filter(|row| test(row)).collect();
        let mut groups = BTreeMap::new();
        rows.iter()
            .flat_map(|row| values(row))
            .for_each(|value| *groups.entry(value.into()).or_default() += 1);
        (rows.len() as u64, groups, rows.iter().filter(|row| values(row).is_empty()).count() as u64)
    }

    fn sorted(&self, test: Test, rank: Rank, reverse: bool) -> Vec<String> {
        let mut rows: Vec<_> = self.model.iter().filter(|(_, row)| test(row)).collect();
        rows.sort_by_key(|(_, row)| rank(row));
        if reverse {
            rows.reverse();
        }
        rows.into_iter().map(|(name, _)| name.clone()).collect()
    }

    async fn count(&self, filter: &str, group_by: &str) -> Result<CountResponse, Status> {
        let ListRequest { resource, namespace, .. } = self.s.list();
        let request = CountRequest {
            resource,
            namespace,
            filter: filter.into(),
            group_by: group_by.into(),
            ..Default::default()
        };
        Ok(within("Count", self.s.sidecar.query().count(request)).await?.into_inner())
    }

    fn request(&self, sort_by: &str) -> PageRequest {
        let ListRequest { resource, namespace, .. } = self.s.list();
        PageRequest { resource, namespace, sort_by: sort_by.into(), ..Default::default() }
    }

    /// The messages of one page, as one.
    async fn page(&self, request: PageRequest) -> Result<PageResponse, Status> {
        let mut stream = within("Page", self.s.sidecar.query().page(request)).await?.into_inner();
        let mut page = PageResponse::default();
        while let Some(message) = within("Page", stream.message()).await? {
            page = PageResponse { objects: [page.objects, message.objects].concat(), ..message };
        }
        Ok(page)
    }
}

#[tokio::test]
async fn filters_counts_and_sorts_agree_with_the_model() {
    let mut lab = Lab::start(1, "").await;
    for round in 0..2 {
        for (filter, test) in FILTERS {
            let listed =
                lab.s.sidecar.list(ListRequest { filter: filter.into(), ..lab.s.list() }).await;
            assert_eq!(names(&listed.unwrap()), lab.sorted(test, ORDERS[0].1, false), "{filter}");
            let plain = lab.count(filter, "").await.unwrap();
            assert_eq!(
                (plain.total, plain.groups.len(), plain.ungrouped),
                (lab.counts(test, |_| vec![]).0, 0, 0)
            );
            for (group_by, values) in GROUPS {
                let CountResponse { total, groups, ungrouped, .. } =
                    lab.count(filter, group_by).await.unwrap();
                let groups = groups.into_iter().map(|group| (group.value, group.count)).collect();
                assert_eq!(
                    (total, groups, ungrouped),
                    lab.counts(test, values),
                    "{filter} by {group_by}"
                );
            }
            for (sort_by, rank) in ORDERS {
                for (reverse, limit) in [(false, 0), (true, 0), (false, 3), (true, 1), (true, 99)] {
                    let request = PageRequest {
                        filter: filter.into(),
                        reverse,
                        limit,
                        ..lab.request(sort_by)
                    };
                    let page = lab.page(request).await.unwrap();
                    let mut expected = lab.sorted(test, rank, reverse);
                    assert_eq!(page.total, expected.len() as u64);
                    expected.truncate(if limit > 0 { limit as usize } else { usize::MAX });
                    assert_eq!(
                        names(&page.objects),
                        expected,
                        "{filter} by {sort_by}, {reverse}, {limit}"
                    );
                }
            }
        }
        // In the second round the counts come from indexes that have followed changes.
        if round == 0 {
            for (group_by, _) in GROUPS {
                lab.s.lookup(group_by, &["any"]).await;
            }
            lab.change(30).await;
        }
    }
    let sizes = lab.count("", ".data.size").await.unwrap().groups;
    let places: Vec<_> =
        sizes.iter().map(|group| SIZES.iter().position(|size| *size == group.value)).collect();
    assert!(places.len() > 3 && places.is_sorted(), "{sizes:?}");
    let by_namespace = lab.count("", "namespace").await.unwrap().groups;
    assert_eq!(
        (&by_namespace[0].value, by_namespace[0].count),
        (&lab.s.namespace, lab.model.len() as u64)
    );
    for (group_by, words) in
        [("object.data.size", "cel(object."), ("namespace,.data.size", "pairs")]
    {
        assert_refused(lab.count("", group_by).await, Code::InvalidArgument, &[words]);
    }
    for (sort_by, words) in
        [("object.data.size", "cel(object."), (".data.sise", "has a value at .data.sise")]
    {
        assert_refused(lab.page(lab.request(sort_by)).await, Code::InvalidArgument, &[words]);
    }
    assert_refused(lab.count("", "size").await, Code::InvalidArgument, &["has no index"]);
}

/// Applies messages until the counts are `expected`.
async fn follow(stream: &mut Streaming<WatchCountResponse>, counts: &mut Counts, expected: Counts) {
    while *counts != expected {
        let what = format!("{counts:?} to become {expected:?}");
        let message = within(&what, stream.message()).await.unwrap().unwrap();
        if message.complete {
            counts.1.clear();
        }
        counts.1.extend(message.groups.into_iter().map(|group| (group.value, group.count)));
        counts.1.retain(|_, count| *count > 0);
        counts.0 = message.total;
        counts.2 = message.ungrouped;
    }
}

#[tokio::test]
async fn a_live_count_follows_the_model_through_changes_and_a_new_cache() {
    let mut lab = Lab::start(2, "").await;
    let mut followed = Vec::new();
    for ((filter, test), (group_by, values)) in FILTERS.into_iter().zip(GROUPS) {
        let ListRequest { resource, namespace, .. } = lab.s.list();
        let request = WatchCountRequest {
            resource,
            namespace,
            filter: filter.into(),
            group_by: group_by.into(),
            ..Default::default()
        };
        let stream = lab.s.sidecar.query().watch_count(request).await.unwrap().into_inner();
        followed.push((stream, Counts::default(), test, values));
    }
    for round in 0..4 {
        for (stream, counts, test, values) in &mut followed {
            follow(stream, counts, lab.counts(*test, *values)).await;
        }
        if round == 1 {
            let namespace = &lab.s.namespace;
            lab.s.sidecar.rewrite_config(&format!(
                "caches: [{{resource: configmaps, namespaces: [{namespace}], drop: [.data.left]}}]"
            ));
            lab.s.sidecar.hang_up();
            let replaced = async || {
                lab.s
                    .sidecar
                    .status()
                    .await
                    .caches
                    .iter()
                    .all(|cache| !cache.scope.as_ref().unwrap().drop.is_empty())
            };
            eventually("the new cache", async || replaced().await.then_some(())).await;
        }
        lab.change(15).await;
    }
}

#[tokio::test]
async fn pages_are_of_one_snapshot_and_a_token_fits_only_its_own_request() {
    let mut lab = Lab::start(3, "").await;
    let (sort_by, rank) = ORDERS[1];
    let first = PageRequest { page_size: 4, limit: 14, reverse: true, ..lab.request(sort_by) };
    let expected = lab.sorted(|_| true, rank, true);
    let mut request = first.clone();
    let mut seen = Vec::new();
    loop {
        let page = lab.page(request.clone()).await.unwrap();
        assert_eq!(page.total, expected.len() as u64);
        seen.push(page.objects);
        if page.next_page_token.is_empty() {
            break;
        }
        request.page_token = page.next_page_token;
        lab.change(5).await;
    }
    assert_eq!(seen.iter().map(Vec::len).collect::<Vec<_>>(), [4, 4, 4, 2]);
    assert_eq!(names(&seen.concat()), expected[..14]);
    assert_eq!(
        lab.page(request.clone()).await.unwrap().objects,
        seen[3],
        "a retry of the last page"
    );

    let other = PageRequest { reverse: false, ..request.clone() };
    assert_refused(lab.page(other).await, Code::InvalidArgument, &["repeat the request"]);
    for page_token in ["x".into(), format!("{}9", request.page_token)] {
        let mangled = PageRequest { page_token, ..request.clone() };
        assert_refused(lab.page(mangled).await, Code::InvalidArgument, &["pass it unchanged"]);
    }
    for _ in 0..32 {
        lab.page(first.clone()).await.unwrap();
    }
    assert_refused(lab.page(request).await, Code::Aborted, &["start again"]);
}

#[tokio::test]
async fn a_snapshot_that_is_not_paged_through_expires() {
    let lab = Lab::start(4, "limits: {idleTimeout: 1ms}").await;
    let first = PageRequest { page_size: 1, ..lab.request("") };
    let page_token = lab.page(first.clone()).await.unwrap().next_page_token;
    let second = PageRequest { page_token, ..first };
    let error = eventually("the expiry", async || lab.page(second.clone()).await.err()).await;
    assert_eq!(error.code(), Code::Aborted);
}
