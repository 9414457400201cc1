//! The config file is read again while the sidecar runs.

use std::{fs, os::unix::fs::symlink};

use informerd_proto::v1::{GetRequest, StatusResponse};
use informerd_tests::{
    Api, Proxy, Scratch, Sidecar, eventually, free_address, names, parse, summary, unique,
};
use tonic::Code;

use crate::{
    fixture::{Space, assert_mentions, assert_refused, by_index, custom, get, list, watch},
    operations::{fetch, sample},
};

/// A cache of the space's ConfigMaps, with more `keys`.
fn cache(space: &Space, keys: &str) -> String {
    format!("{{resource: configmaps, namespaces: [{}], {keys}}}", space.name)
}

async fn status_is(sidecar: &Sidecar, wanted: impl Fn(&StatusResponse) -> bool) -> StatusResponse {
    eventually("a status", async || Some(sidecar.status().await).filter(&wanted)).await
}

#[tokio::test]
async fn an_unchanged_cache_notices_nothing_and_its_indexes_and_the_limits_follow() {
    let (plane, space) = Space::shared().await;
    space.put("a", "1").await;
    let proxy = Proxy::start(plane).await;
    let config = format!("caches: [{}]", cache(&space, "indexes: {old: .data.value}"));
    let sidecar = Sidecar::with_config(&plane.kubeconfig_via(&proxy.url()), &config, &[]).await;
    let mut watcher = space.watcher(&sidecar).await;
    let lists =
        || proxy.requests("configmaps").iter().filter(|seen| seen.is_streaming_list()).count();
    assert_eq!(lists(), 1);

    let same =
        cache(&space, "indexes: {named: 'label:name', owned: owner}").replace("configmaps", "cm");
    sidecar.rewrite_config(&format!(
        "{{caches: [{{resource: limitranges}}, {same}], limits: {{maxStreams: 2}}}}"
    ));
    status_is(&sidecar, |status| status.caches.len() == 2).await;

    let look_up = async |index, value| {
        sidecar.get_by_index(by_index("cm", &space.name, index, &[value])).await
    };
    assert_eq!(names(&look_up("named", "a").await.unwrap()), ["a"]);
    assert_refused(look_up("old", "1").await, Code::InvalidArgument, &["named, owned"]);
    let _second = space.watcher(&sidecar).await;
    assert_refused(sidecar.watch(space.watch()).await, Code::ResourceExhausted, &["2 calls"]);

    space.put("a", "2").await;
    assert_eq!(space.events(&mut watcher).await, ["MODIFIED a"]);
    assert_eq!(lists(), 1);
}

#[tokio::test]
async fn a_changed_cache_syncs_before_the_old_one_retires_and_its_watch_moves() {
    let (plane, space) = Space::shared().await;
    space.put("a", "1").await;
    let proxy = Proxy::start(plane).await;
    let config = format!("caches: [{}]", cache(&space, ""));
    let mut sidecar = Sidecar::with_config(&plane.kubeconfig_via(&proxy.url()), &config, &[]).await;
    let mut watcher = space.watcher(&sidecar).await;

    proxy.hold("configmaps");
    sidecar.rewrite_config(&format!("caches: [{}]", cache(&space, "drop: [data]")));
    sidecar.hang_up();
    status_is(&sidecar, |status| status.caches.len() == 2).await;
    let read = async || sidecar.get(space.get("a")).await.unwrap().object.unwrap();
    assert!(!read().await.partial, "the old cache answers meanwhile");

    proxy.release("configmaps");
    eventually("the new cache to answer", async || read().await.partial.then_some(())).await;
    assert_eq!(sidecar.status().await.caches.len(), 1);
    assert_eq!(summary(&watcher.until_synced().await), ["RESET", "ADDED a", "SYNCED"]);
    assert!(
        watcher.objects.values().all(|object| object.partial && parse(object)["data"].is_null())
    );
}

#[tokio::test]
async fn readers_of_a_removed_cache_are_told_so() {
    let (plane, space) = Space::shared().await;
    let config = format!("caches: [{{resource: limitranges}}, {}]", cache(&space, ""));
    let sidecar = Sidecar::with_config(&plane.kubeconfig(), &config, &[]).await;
    let mut watcher = space.watcher(&sidecar).await;

    sidecar.rewrite_config("caches: [{resource: limitranges}]");
    let end = eventually("the watch to end", async || watcher.message().await.err()).await;
    for result in [Err(end), sidecar.list(space.list()).await] {
        assert_refused(result, Code::FailedPrecondition, &["removed from the config file"]);
    }

    sidecar.rewrite_config(&config);
    eventually("the cache to be back", async || sidecar.list(space.list()).await.ok()).await;
}

#[tokio::test]
async fn a_typo_in_a_caches_name_keeps_that_cache_until_the_entry_goes() {
    let (plane, space) = Space::shared().await;
    let config = format!("caches: [{{resource: limitranges}}, {}]", cache(&space, ""));
    let sidecar = Sidecar::with_config(&plane.kubeconfig(), &config, &[]).await;
    let mut watcher = space.watcher(&sidecar).await;

    sidecar
        .rewrite_config(&config.replace("configmaps", "configmpas").replace("limitranges", "sa"));
    status_is(&sidecar, |status| {
        status.caches.iter().any(|cache| cache.last_error.contains("did you mean v1/configmaps"))
            && status.caches.iter().all(|cache| cache.resource != "v1/limitranges")
    })
    .await;
    space.put("a", "1").await;
    assert_eq!(space.events(&mut watcher).await, ["ADDED a"]);

    sidecar.rewrite_config("caches: [{resource: sa}]");
    eventually("the watch to end", async || watcher.message().await.err()).await;
}

#[tokio::test]
async fn a_bad_file_changes_nothing_and_shows_until_it_is_mended() {
    let (plane, space) = Space::shared().await;
    let admin = free_address();
    let good = format!("caches: [{}]", cache(&space, ""));
    let sidecar =
        Sidecar::with_config(&plane.kubeconfig(), &good, &["--admin-listen", &admin.to_string()])
            .await;
    let mut watcher = space.watcher(&sidecar).await;
    let is_good = async || {
        sample(&fetch(admin, "/metrics").await.1, "informerd_config_last_reload_successful")
    };
    assert_eq!(is_good().await, Some(1.0));

    for (bad, cause) in [("cache: []", "did you mean `caches`"), ("", "names no cache")] {
        sidecar.rewrite_config(bad);
        status_is(&sidecar, |status| status.config_error.contains(cause)).await;
        assert_mentions(sidecar.log(), &["keeping the previous config", cause]);
        assert_eq!(is_good().await, Some(0.0));
    }
    // Only the cluster can tell that this one is wrong.
    sidecar
        .rewrite_config(&format!("caches: [{}]", cache(&space, "fieldSelector: spec.nonesuch=1")));
    status_is(&sidecar, |status| {
        status.caches.iter().any(|cache| cache.last_error.contains("spec.nonesuch"))
    })
    .await;
    space.put("a", "1").await;
    assert_eq!(space.events(&mut watcher).await, ["ADDED a"]);

    sidecar.rewrite_config(&good);
    status_is(&sidecar, |status| status.config_error.is_empty() && status.caches.len() == 1).await;
    assert_eq!(is_good().await, Some(1.0));
    assert_eq!(space.events(&mut watcher).await, [""; 0]);
}

#[tokio::test]
async fn a_file_that_changes_as_a_mounted_config_map_does_is_followed() {
    let (plane, _) = Space::shared().await;
    let scratch = Scratch::new();
    let dir = scratch.path();
    // A kubelet writes a new folder, and then renames a link to it over `..data`.
    let publish = |resource: &str| {
        fs::create_dir(dir.join(resource)).unwrap();
        fs::write(dir.join(resource).join("config"), format!("caches: [{{resource: {resource}}}]"))
            .unwrap();
        symlink(resource, dir.join("..new")).unwrap();
        fs::rename(dir.join("..new"), dir.join("..data")).unwrap();
    };
    publish("limitranges");
    let file = dir.join("config");
    symlink("..data/config", &file).unwrap();
    let sidecar = Sidecar::start(&plane.kubeconfig(), &["--config", file.to_str().unwrap()]).await;
    sidecar.list(list("limitranges", "")).await.unwrap();

    publish("nodes");
    status_is(&sidecar, |status| {
        status.caches.iter().map(|cache| &cache.resource).eq(["v1/nodes"])
    })
    .await;
}

#[tokio::test]
async fn a_file_that_is_emptied_removes_no_cache_even_with_on_demand() {
    let (plane, space) = Space::shared().await;
    let config = format!("caches: [{}]", cache(&space, ""));
    let sidecar = Sidecar::with_config(&plane.kubeconfig(), &config, &["--on-demand"]).await;
    sidecar.rewrite_config("\n");
    let status = status_is(&sidecar, |status| status.config_error.contains("is empty")).await;
    assert_eq!(status.caches.len(), 1);

    sidecar.rewrite_config("caches: []");
    status_is(&sidecar, |status| status.caches.is_empty() && status.config_error.is_empty()).await;
}

#[tokio::test]
async fn a_hangup_without_a_config_file_is_harmless() {
    let (plane, space) = Space::shared().await;
    let mut sidecar = Sidecar::start(&plane.kubeconfig(), &[]).await;
    sidecar.hang_up();
    eventually("a log line", async || sidecar.log().contains("SIGHUP").then_some(())).await;
    sidecar.list(space.list()).await.unwrap();
}

#[tokio::test]
async fn an_optional_cache_does_not_keep_the_process_unready_and_starts_when_its_crd_comes() {
    let (plane, space) = Space::shared().await;
    let admin = free_address();
    let crd = Api::crd(&format!("{}.example.com", unique("optional")), "Moon");
    let name = crd["metadata"]["name"].as_str().unwrap();
    let config = format!("caches: [{{resource: {name}, optional: true}}]");
    let sidecar =
        Sidecar::with_config(&plane.kubeconfig(), &config, &["--admin-listen", &admin.to_string()])
            .await;

    eventually("readiness", async || (fetch(admin, "/readyz").await.0 == 200).then_some(())).await;
    assert!(sidecar.cache_status("moons").await.optional);
    assert_eq!(sample(&fetch(admin, "/metrics").await.1, "informerd_cache_synced"), None);
    assert_refused(sidecar.watch(watch(name, "")).await, Code::FailedPrecondition, &["moons"]);

    let scratch = Scratch::new();
    let mut rbac = Sidecar::command();
    rbac.args(["rbac", "--service-account", "a:b", "--kubeconfig"]).arg(plane.kubeconfig());
    let roles = rbac.arg("--config").arg(scratch.write("config", &config)).output().unwrap();
    assert_mentions(String::from_utf8(roles.stdout).unwrap(), &["- moons", name]);

    space.api.install_crd(&crd).await;
    space.api.create(&custom(&crd, &space.name, "a")).await;
    eventually("the object", async || sidecar.get(get(name, &space.name, "a")).await.ok()).await;
}

#[tokio::test]
async fn a_mistake_in_the_file_gives_no_silently_empty_answer() {
    let (plane, space) = Space::shared().await;
    space.put("a", "1").await;
    let pods = "{resource: pods, fieldSelector: 'spec.nodeName= n1'}";
    let config = format!(
        "caches: [{pods}, {}]",
        cache(&space, "drop: [.data.value, metadata.managedFields]")
    );
    let sidecar = Sidecar::with_config(&plane.kubeconfig(), &config, &[]).await;

    let showing = |path: &str| GetRequest { fields: vec![path.into()], ..space.get("a") };
    assert_refused(
        sidecar.get(showing(".data.value")).await,
        Code::FailedPrecondition,
        &[".data.value"],
    );
    let metadata = sidecar.get(showing(".metadata")).await.unwrap().object.unwrap();
    assert_eq!(parse(&metadata)["metadata"]["labels"]["name"], "a");

    let scratch = Scratch::new();
    let checked = Sidecar::command()
        .arg("check-config")
        .arg(scratch.write("config", &config))
        .output()
        .unwrap();
    assert!(checked.status.success());
    for output in [sidecar.log(), String::from_utf8(checked.stderr).unwrap()] {
        assert_mentions(output, &[":1:42: fieldSelector", "space"]);
    }
}
