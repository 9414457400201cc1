//! A caller reads what the apiserver would give it, and learns nothing else.

use informerd_proto::v1::{EnqueueRequest, GetByIndexRequest};
use informerd_tests::{config_map, eventually, names, unique};

use super::*;

#[tokio::test]
async fn only_a_valid_token_for_this_audience_is_accepted() {
    let plane = ControlPlane::shared().await;
    let api = plane.api();
    let ns = api.namespace("auth").await;
    let flags = ["--audience", "caches"];
    let service = service(&plane.kubeconfig(), &config_maps_in(&[&ns]), &flags).await;
    let user = api.user().await;
    api.grant(&user, &ns, &may(&["get", "list", "watch"])).await;
    let good = api.token("default", &user.name, &json!({"audiences": ["caches"]})).await;
    let other = api.token("default", &user.name, &json!({"audiences": ["informerd"]})).await;

    let bearers = ["", "nonsense", &user.token, &other, plane.admin_token()];
    let bearers = bearers.map(|token| format!("Bearer {token}").trim().to_owned());
    for header in bearers.into_iter().chain([String::new(), format!("Basic {good}")]) {
        let client = Client::with_header(&service, &header).await;
        let codes = [
            code(client.get(get(&ns, "a")).await),
            code(client.list(list(&ns)).await),
            code(client.cache().get_by_index(GetByIndexRequest::default()).await),
            code(client.watch(watch(&ns)).await),
            code(client.status().await),
            code(client.queue().work(tokio_stream::pending()).await),
            code(client.queue().enqueue(EnqueueRequest::default()).await),
        ];
        assert_eq!(codes, [Code::Unauthenticated; 7], "{header:.20}");
    }

    let client = Client::with_header(&service, &format!("bearer {good}")).await;
    assert_eq!(code(client.list(list(&ns)).await), Code::Ok);
    assert!(![good, other, user.token].iter().any(|token| service.log().contains(token)));
}

#[tokio::test]
async fn each_rpc_needs_its_own_verb_in_its_own_namespace() {
    let plane = ControlPlane::shared().await;
    let api = plane.api();
    let (mine, theirs) = (api.namespace("mine").await, api.namespace("theirs").await);
    api.create(&config_map(&mine, "a", "1")).await;
    api.create(&config_map(&theirs, "a", "1")).await;
    let service = service(&plane.kubeconfig(), "", &["--cache", "configmaps"]).await;

    for verb in ["get", "list", "watch"] {
        let client = Client::granted(&api, &service, &[&mine], &may(&[verb])).await;
        for ns in [&mine, &theirs] {
            let by_index = GetByIndexRequest {
                resource: "cm".into(),
                namespace: ns.clone(),
                index: ".data.value".into(),
                values: vec!["1".into()],
                ..Default::default()
            };
            let codes = [
                code(client.get(get(ns, "a")).await),
                code(client.list(list(ns)).await),
                code(client.cache().get_by_index(by_index).await),
                code(client.watch(watch(ns)).await),
            ];
            let expected = ["get", "list", "list", "watch"].map(|needed| {
                if needed == verb && *ns == mine { Code::Ok } else { Code::PermissionDenied }
            });
            assert_eq!(codes, expected, "{verb} in {ns}");
        }
        if verb == "list" {
            // A key of another namespace finds nothing.
            let keys = [&mine, &theirs].map(|ns| format!("{ns}/a"));
            let by_key = crate::fixture::by_index("cm", &mine, "object:key", &[&keys[0], &keys[1]]);
            let mut reply = client.cache().get_by_index(by_key).await.unwrap().into_inner();
            let found = reply.message().await.unwrap().unwrap().objects;
            assert_eq!(Vec::from_iter(found.iter().map(|object| &object.namespace)), [&mine]);
        }
        let everywhere = ListRequest { cached_scope: true, ..list("") };
        assert_eq!(code(client.list(everywhere).await), Code::PermissionDenied);
        assert_eq!(code(client.watch(watch("")).await), Code::PermissionDenied);
    }
}

#[tokio::test]
async fn a_right_to_one_name_tells_nothing_of_the_others() {
    let plane = ControlPlane::shared().await;
    let api = plane.api();
    let (ns, elsewhere) = (api.namespace("named").await, api.namespace("hidden").await);
    api.create(&config_map(&ns, "mine", "1")).await;
    let other = api.create(&config_map(&ns, "other", "1")).await;
    let config = config_maps_in(&[&ns, &elsewhere]);
    let service = service(&plane.kubeconfig(), &config, &[]).await;
    let mut rules = may(&["get", "list", "watch"]);
    rules[0]["resourceNames"] = json!(["mine"]);
    let client = Client::granted(&api, &service, &[&ns], &rules).await;

    let answer = client.get(get(&ns, "mine")).await.unwrap();
    assert!(!format!("{answer:?}").contains(&elsewhere));
    let present = client.get(get(&ns, "other")).await.unwrap_err();
    let absent = client.get(get(&ns, "absent")).await.unwrap_err();
    assert_eq!(present.code(), Code::PermissionDenied);
    assert_eq!(present.message().replace("other", "absent"), absent.message());

    let selected = |selector: &str| ListRequest { field_selector: selector.into(), ..list(&ns) };
    assert_eq!(names(&client.list(selected("metadata.name=mine")).await.unwrap()), ["mine"]);
    for selector in ["", "metadata.name=other", "metadata.name!=mine"] {
        assert_eq!(code(client.list(selected(selector)).await), Code::PermissionDenied);
    }

    // A wait for `other` to go would time out, and so tell that it exists.
    let uid = other["metadata"]["uid"].as_str().unwrap();
    let mut outcomes = Vec::new();
    for gone_uid in [uid, "no-such-uid"] {
        let get = GetRequest { gone_uid: gone_uid.into(), ..get(&ns, "mine") };
        let list = ListRequest { gone_uid: gone_uid.into(), ..selected("metadata.name=mine") };
        outcomes.push((code(client.get(get).await), code(client.list(list).await)));
    }
    assert_eq!(outcomes[0], outcomes[1]);
    assert_eq!(client.status().await.unwrap(), StatusResponse::default());
}

#[tokio::test]
async fn a_right_to_list_one_name_shows_the_caches_of_that_name_alone() {
    let plane = ControlPlane::shared().await;
    let api = plane.api();
    let (ns, elsewhere) = (api.namespace("named").await, api.namespace("hidden").await);
    let cache = |namespaces: &[&str], fields: &str| json!({"resource": "configmaps", "namespaces": namespaces, "fieldSelector": fields});
    let config = json!({"caches": [
        cache(&[&ns], "metadata.name=mine"),
        cache(&[&ns], "metadata.name=other"),
        cache(&[&ns], "metadata.name!=mine"),
        cache(&[&ns, &elsewhere], "metadata.name=mine"),
    ]});
    let service = service(&plane.kubeconfig(), &config.to_string(), &[]).await;
    let mut rules = may(&["list"]);
    rules[0]["resourceNames"] = json!(["mine"]);
    let client = Client::granted(&api, &service, &[&ns], &rules).await;
    let admin = Client::granted(&api, &service, &[""], &may(&["list"])).await;
    let all_run = async || (admin.status().await.unwrap().caches.len() == 4).then_some(());
    eventually("the caches to start", all_run).await;

    let caches = client.status().await.unwrap().caches;
    let scopes = caches.into_iter().filter_map(|cache| cache.scope);
    let shown = Vec::from_iter(scopes.map(|scope| (scope.namespaces, scope.field_selector)));
    assert_eq!(shown, [(vec![ns], "metadata.name=mine".to_owned())]);
}

#[tokio::test]
async fn a_right_in_one_namespace_tells_nothing_of_the_others() {
    let plane = ControlPlane::shared().await;
    let api = plane.api();
    let (mine, hidden) = (api.namespace("mine").await, api.namespace("hidden").await);
    let uncached = api.namespace("uncached").await;
    let theirs = api.create(&config_map(&hidden, "a", "1")).await;
    let service = service(&plane.kubeconfig(), &config_maps_in(&[&mine, &hidden]), &[]).await;
    let client = Client::granted(&api, &service, &[&mine, &uncached], &may(&["list"])).await;

    let gone_uid = theirs["metadata"]["uid"].as_str().unwrap().into();
    assert_eq!(code(client.list(ListRequest { gone_uid, ..list(&mine) }).await), Code::Ok);
    let spanning = ListRequest { cached_scope: true, ..list("") };
    for (request, expected) in
        [(list(&uncached), Code::FailedPrecondition), (spanning, Code::PermissionDenied)]
    {
        let refusal = client.list(request).await.unwrap_err();
        assert_eq!(refusal.code(), expected);
        assert!(!refusal.message().contains(&hidden), "{refusal}");
    }
    assert_eq!(client.status().await.unwrap().caches, []);
}

#[tokio::test]
async fn rights_in_every_listed_namespace_read_and_show_the_whole_cache() {
    let plane = ControlPlane::shared().await;
    let api = plane.api();
    let (a, b) = (api.namespace("a").await, api.namespace("b").await);
    api.create(&config_map(&a, "in-a", "1")).await;
    api.create(&config_map(&b, "in-b", "1")).await;
    let flags = ["--cache", "limitranges"];
    let service = service(&plane.kubeconfig(), &config_maps_in(&[&a, &b]), &flags).await;
    let client = Client::granted(&api, &service, &[&a, &b], &may(&["list"])).await;

    let spanning = ListRequest { cached_scope: true, ..list("") };
    let whole = async || client.list(spanning.clone()).await.ok().filter(|all| all.len() == 2);
    assert_eq!(names(&eventually("both namespaces", whole).await), ["in-a", "in-b"]);
    let caches = client.status().await.unwrap().caches;
    assert_eq!(caches.iter().map(|cache| &cache.resource).collect::<Vec<_>>(), ["v1/configmaps"]);
}

#[tokio::test]
async fn spanning_a_namespace_selector_needs_the_right_in_namespaces_to_come() {
    let plane = ControlPlane::shared().await;
    let api = plane.api();
    let (ns, team) = (api.namespace("selected").await, unique("team"));
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": ns}});
    api.patch(&namespace, &json!({"metadata": {"labels": {"team": team}}})).await;
    api.create(&config_map(&ns, "a", "1")).await;
    let config = format!("caches: [{{resource: configmaps, namespaceSelector: team={team}}}]");
    let service = service(&plane.kubeconfig(), &config, &[]).await;
    let local = Client::granted(&api, &service, &[&ns], &may(&["watch"])).await;
    let global = Client::granted(&api, &service, &[""], &may(&["watch"])).await;

    let spanning = WatchRequest { cached_scope: true, ..watch("") };
    assert_eq!(code(local.watch(spanning.clone()).await), Code::PermissionDenied);
    for (client, request) in [(global, spanning), (local, watch(&ns))] {
        let mut watcher = client.watch(request).await.unwrap();
        watcher.until("the object", |watcher| watcher.names() == ["a"]).await;
    }
}

#[tokio::test]
async fn a_refused_call_starts_no_cache() {
    let plane = ControlPlane::shared().await;
    let api = plane.api();
    let ns = api.namespace("refused").await;
    let service = service(&plane.kubeconfig(), "", &["--on-demand"]).await;
    let nobody = Client::granted(&api, &service, &[], &Value::Null).await;
    let reader = Client::granted(&api, &service, &[""], &may(&["list"])).await;

    assert_eq!(code(nobody.get(get(&ns, "a")).await), Code::PermissionDenied);
    for request in [list(&ns), ListRequest { cached_scope: true, ..list("") }] {
        assert_eq!(code(nobody.list(request).await), Code::PermissionDenied);
    }
    assert_eq!(reader.status().await.unwrap().caches, []);

    reader.list(list(&ns)).await.unwrap();
    assert_eq!(reader.status().await.unwrap().caches.len(), 1);
}
