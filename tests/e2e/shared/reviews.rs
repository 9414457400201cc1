//! What callers cost the apiserver in reviews, and what comes of a review that fails.

use std::time::Instant;

use informerd_proto::v1::{Done, Write};
use informerd_tests::{Action, Proxy, config_map, eventually, summary};

use super::{
    queues::{Worker, join},
    streams::end_of,
    *,
};

/// How many SubjectAccessReviews have gone through a proxy.
fn access_reviews(proxy: &Proxy) -> usize {
    proxy.seen().iter().filter(|seen| seen.path.ends_with("/subjectaccessreviews")).count()
}

#[tokio::test]
async fn many_names_and_many_forbidden_writes_cost_a_few_reviews() {
    let plane = ControlPlane::shared().await;
    let api = plane.api();
    let ns = api.namespace("reviews").await;
    api.create(&config_map(&ns, "a", "1")).await;
    let proxy = Proxy::start(plane).await;
    let service = service(&plane.kubeconfig_via(&proxy.url()), &config_maps_in(&[&ns]), &[]).await;
    let client = Client::granted(&api, &service, &[&ns], &may(&["get", "list", "watch"])).await;
    // Each permission is reviewed again after 10 s.
    let started = Instant::now();
    let rounds = || 1 + started.elapsed().as_secs() as usize / 10;

    for number in 0..100 {
        assert_eq!(code(client.get(get(&ns, &format!("n{number}"))).await), Code::NotFound);
    }
    assert!(access_reviews(&proxy) <= rounds(), "{}", access_reviews(&proxy));

    let mut worker = Worker::join(&client, join(&ns)).await.unwrap();
    let write = |number| Write {
        resource: "configmaps".into(),
        namespace: format!("elsewhere-{number}"),
        resource_version: "1".into(),
        ..Default::default()
    };
    let id = worker.item().await.id;
    worker.done(Done { id, wrote: (0..200).map(write).collect(), ..Default::default() });
    api.create(&config_map(&ns, "b", "1")).await;
    assert_eq!(worker.item().await.name, "b");
    assert!(access_reviews(&proxy) <= 4 + 3 * rounds(), "{}", access_reviews(&proxy));
}

/// The pool itself resends a request that a GOAWAY turns away, so `--goaway-chance` does not show
/// this. The proxy closes the connection once it has the review.
#[tokio::test]
async fn a_review_that_a_closing_connection_loses_is_sent_once_more() {
    let plane = ControlPlane::shared().await;
    let api = plane.api();
    let ns = api.namespace("goaway").await;
    let proxy = Proxy::start(plane).await;
    let service = service(&plane.kubeconfig_via(&proxy.url()), &config_maps_in(&[&ns]), &[]).await;
    for review in ["/tokenreviews", "/subjectaccessreviews"] {
        for (mut losses, expected) in [(1, Code::Ok), (2, Code::Unavailable)] {
            let client = Client::granted(&api, &service, &[&ns], &may(&["list"])).await;
            proxy.intercept(move |seen| {
                if losses == 0 || !seen.path.ends_with(review) {
                    return Action::Forward;
                }
                losses -= 1;
                Action::HangUp
            });
            assert_eq!(code(client.list(list(&ns)).await), expected, "{review}");
        }
    }
}

#[tokio::test]
async fn an_authorizer_that_has_failed_is_worth_a_retry_and_one_that_denies_is_not() {
    let plane = ControlPlane::shared().await;
    let api = plane.api();
    let ns = api.namespace("webhook").await;
    let proxy = Proxy::start(plane).await;
    let service = service(&plane.kubeconfig_via(&proxy.url()), &config_maps_in(&[&ns]), &[]).await;
    for (denied, expected) in [(false, Code::Unavailable), (true, Code::PermissionDenied)] {
        let review =
            json!({"status": {"allowed": false, "denied": denied, "evaluationError": "s3cr3t"}});
        proxy.intercept(move |seen| {
            let review = review.to_string();
            match seen.path.ends_with("/subjectaccessreviews") {
                true => Action::Rewrite(Box::new(move |_| review.clone())),
                false => Action::Forward,
            }
        });
        let client = Client::granted(&api, &service, &[&ns], &may(&["list"])).await;
        let status = client.list(list(&ns)).await.unwrap_err();
        assert!(status.code() == expected && !status.message().contains("s3cr3t"), "{status}");
    }
}

#[tokio::test]
async fn a_stream_goes_on_under_a_newer_token_of_its_own_connection_alone() {
    let plane = ControlPlane::shared().await;
    let api = plane.api();
    let ns = api.namespace("rotation").await;
    let service = service(&plane.kubeconfig(), &config_maps_in(&[&ns]), &[]).await;
    let user = api.user().await;
    api.grant(&user, &ns, &may(&["watch"])).await;
    let metadata = json!({"namespace": "default", "name": user.name});
    let secret =
        api.create(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata})).await;
    let bound = json!({"apiVersion": "v1", "kind": "Secret", "name": user.name});
    let spec = json!({"audiences": ["informerd"], "boundObjectRef": bound});
    let old = format!("Bearer {}", api.token("default", &user.name, &spec).await);
    let new = api.token("default", &user.name, &json!({"audiences": ["informerd"]})).await;

    let ca = std::fs::read(plane.ca_file()).unwrap();
    let channel = tls_endpoint(&service, ca).connect_lazy();
    let on_it = |header| Client(InterceptedService::new(channel.clone(), Authorization(header)));
    let mut rotated = on_it(old.clone()).watch(watch(&ns)).await.unwrap();
    let mut elsewhere = Client::with_header(&service, &old).await.watch(watch(&ns)).await.unwrap();
    rotated.until_synced().await;
    on_it(format!("Bearer {new}")).status().await.unwrap();
    api.delete(&secret).await;

    // The two streams share each review of the old token.
    assert_eq!(end_of(&mut elsewhere).await.code(), Code::Unavailable);
    eventually("the old token to be refused", async || on_it(old.clone()).status().await.err())
        .await;
    api.create(&config_map(&ns, "later", "1")).await;
    assert_eq!(summary(&rotated.take(1).await), ["ADDED later"]);
}
