//! Which files are read, and how they are parsed and merged.

use serde_json::json;

use super::{Lab, SECRET, lab::text};

#[tokio::test]
async fn files_are_found_and_merged_as_by_kubectl() {
    let lab = Lab::shared().await;
    let good = lab.case("").kubeconfig();
    let bad = lab.case("").user(json!({"token": SECRET})).kubeconfig();
    let first = |name, text: &str| {
        lab.case(name).file("first", text).env("KUBECONFIG", "$DIR/first:$DIR/config")
    };
    let elsewhere = lab
        .case("")
        .cluster(json!({"certificate-authority": "ca.crt"}))
        .user(json!({"tokenFile": "../token"}));
    lab.judge([
        lab.case("one file"),
        lab.case("a missing file first").env("KUBECONFIG", "$DIR/missing:$DIR/config"),
        lab.case("empty and repeated names").env("KUBECONFIG", ":$DIR/config::$DIR/config:"),
        lab.case("a folder in the list").env("KUBECONFIG", "$DIR:$DIR/config").refused("directory"),
        lab.case("KUBECONFIG hides the home file")
            .file(".kube/config", &good)
            .env("KUBECONFIG", "$DIR/missing")
            .refused("no file of KUBECONFIG exists"),
        lab.case("an empty KUBECONFIG").file(".kube/config", &good).env("KUBECONFIG", ""),
        lab.case("the flag hides KUBECONFIG")
            .file("bad", &bad)
            .flag("--kubeconfig=$DIR/bad")
            .refused("401"),
        lab.case("the flag's file is missing").flag("--kubeconfig=$DIR/no").refused("no file"),
        lab.case("empty flags").flag("--kubeconfig=").flag("--context="),
        lab.case("an unknown context").flag("--context=other").refused("no context \"other\""),
        first("an empty file first", ""),
        first("only a comment", "# nothing\n"),
        first("an empty current-context first", "current-context: \"\""),
        first("null lists", "{clusters: null, users: null, contexts: null, preferences: {}}"),
        first("the first current-context wins", "current-context: no-such").refused("no-such"),
        first("the flag beats current-context", "current-context: no-such").flag("--context=main"),
        first("the first user wins", &bad.to_string()).refused("401"),
        lab.case("a later user loses").file("bad", &bad).env("KUBECONFIG", "$DIR/config:$DIR/bad"),
        first("entries are not merged", "clusters: [{name: main, cluster: {tls-server-name: a}}]")
            .refused("has no server"),
        first("an unused entry is not checked", "users: [{name: a, user: {as-uid: b, exec: {}}}]"),
        first("a context with no cluster", "contexts: [{name: main, context: {cluster: gone}}]")
            .refused("lacks the cluster \"gone\""),
        first("a name twice in one file", "users: [{name: a, user: {}}, {name: a, user: {}}]")
            .refused("defined twice"),
        first("a key twice", "current-context: no-such\ncurrent-context: main"),
        first("a second document", "current-context: main\n---\ncurrent-context: no-such"),
        first("unknown fields", "colour: 1\nusers: [{name: a, age: 2, user: {hat: [3]}}]"),
        first("anchors", "users: [{name: a, user: &a {token: b}}, {name: c, user: {<<: *a}}]"),
        first("a byte order mark and CRLF", "\u{feff}kind: Config\r\napiVersion: v1\r\n"),
        first("another kind", "{apiVersion: v1, kind: Pod}").refused("not Config"),
        first("broken YAML", &format!("kind: Config\nusers: [{{token: {SECRET}")).refused("line 2"),
        first("a wrong type", &format!("users: [{{name: a, user: {SECRET}}}]")).refused("users[0]"),
        lab.case("paths start at their own file")
            .file("sub/config", elsewhere.kubeconfig())
            .file("sub/ca.crt", text(lab.plane.ca_file()))
            .file("token", lab.plane.admin_token())
            .file("first", "current-context: main")
            .env("KUBECONFIG", "$DIR/first:$DIR/sub/config"),
    ])
    .await;
}
