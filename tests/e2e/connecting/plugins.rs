//! Exec plugins: how they are found and called, and what is taken from them.

use std::fs;

use informerd_tests::Scratch;
use serde_json::{Value, json};

use super::{Case, Lab, SECRET};

pub const V1: &str = "client.authentication.k8s.io/v1";

pub fn credential(status: Value) -> Value {
    json!({"apiVersion": V1, "kind": "ExecCredential", "status": status})
}

/// A user whose plugin is a shell script.
pub fn running(script: &str) -> Value {
    let arguments = ["-c", script];
    json!({"exec": {"apiVersion": V1, "interactiveMode": "IfAvailable", "command": "sh", "args": arguments}})
}

impl Case {
    /// The plugin prints `output`, and a secret on standard error.
    fn printing(self, output: impl ToString) -> Self {
        self.user(running(&format!("cat $DIR/output; echo {SECRET} >&2"))).file("output", output)
    }

    /// Sets some fields of the plugin.
    fn exec(mut self, mut fields: Value) -> Self {
        self.user["exec"].as_object_mut().unwrap().append(fields.as_object_mut().unwrap());
        self
    }
}

#[tokio::test]
async fn a_plugin_is_run_and_read_as_by_kubectl_and_never_quoted() {
    let lab = Lab::shared().await;
    let token = lab.plane.admin_token();
    let good = credential(json!({"token": token}));
    let beta = json!({"apiVersion": format!("{V1}beta1"), "status": {"token": token}});
    let working = |name| lab.case(name).printing(&good);
    let status = |name, status| lab.case(name).printing(credential(status));
    let script = "#!/bin/sh\ncat $DIR/output";
    let beside = |name, mut user: Value| {
        user["exec"] = running("exit 1")["exec"].take();
        lab.case(name).user(user)
    };
    lab.judge([
        working("a token"),
        status("a certificate", lab.pki.status("admin")),
        status("an X.509 v1 certificate", lab.pki.status("admin-v1")),
        status(
            "empty fields",
            json!({"token": token, "clientKeyData": "", "expirationTimestamp": null}),
        ),
        status(
            "already expired",
            json!({"token": token, "expirationTimestamp": "2020-01-01T00:00:00Z"}),
        ),
        lab.case("YAML").printing(format!("apiVersion: {V1}\nstatus:\n  token: \"{token}\"")),
        lab.case("v1beta1 needs no interactiveMode")
            .printing(&beta)
            .exec(json!({"apiVersion": format!("{V1}beta1"), "interactiveMode": null})),
        working("v1 needs one").exec(json!({"interactiveMode": null})).refused("interactiveMode"),
        working("no terminal").exec(json!({"interactiveMode": "Always"})).refused("not a terminal"),
        working("v1alpha1")
            .exec(json!({"apiVersion": format!("{V1}alpha1")}))
            .refused("apiVersion"),
        working("a path starts at the kubeconfig")
            .file("bin/p", script)
            .exec(json!({"command": "bin/p"})),
        working("a bare name does not")
            .file("no-such-plugin", script)
            .exec(json!({"command": "no-such-plugin", "installHint": "ask\nAda"}))
            .refused("ask\\nAda"),
        working("variables").env("A", "1").env("B", "2").env("C", "3").exec(json!({
            "args": ["-c", "test \"$A$B$C$1\" = 14 && cat $DIR/output", "sh", ""],
            "env": [{"name": "B", "value": "4"}, {"name": "C", "value": ""}],
        })),
        working("standard input is at its end").exec(json!({"args": ["-c", "cat - $DIR/output"]})),
        working("a failure")
            .exec(json!({"args": ["-c", "cat $DIR/output; cat $DIR/output >&2; exit 3", SECRET]}))
            .refused("exit status: 3"),
        lab.case("a bare token").printing(SECRET).refused("not an ExecCredential"),
        lab.case("another version").printing(&beta).refused("apiVersion"),
        status("no credential", json!({})).refused("neither"),
        status("a key alone", json!({"token": token, "clientKeyData": SECRET})).refused("only one"),
        status("no PEM", json!({"clientCertificateData": SECRET, "clientKeyData": SECRET}))
            .refused("not a PEM"),
        status("a bad time", json!({"token": token, "expirationTimestamp": SECRET}))
            .refused("not an ExecCredential"),
        beside("a token takes its place", json!({"token": token})),
        beside("a certificate takes its place", lab.pki.user("admin")),
    ])
    .await;
}

#[tokio::test]
async fn a_plugin_is_told_what_kubectl_tells_it() {
    let lab = Lab::shared().await;
    let good = credential(json!({"token": lab.plane.admin_token()}));
    let extension =
        json!({"name": "client.authentication.k8s.io/exec", "extension": {"a": [""], "b": ""}});
    for provide in [false, true] {
        let folder = Scratch::new();
        let record = folder.path().join("record");
        let script = format!("printenv KUBERNETES_EXEC_INFO >> {record:?}; cat $DIR/output");
        let case = lab
            .case("a plugin that keeps a record")
            .cluster(json!({"tls-server-name": "localhost", "extensions": [extension]}))
            .printing(&good)
            .exec(json!({"provideClusterInfo": provide, "args": ["-c", script]}));
        lab.judge([case]).await;

        let record = fs::read_to_string(record).unwrap();
        let told = serde_json::Deserializer::from_str(&record).into_iter::<Value>();
        let told: Vec<_> = told.map(Result::unwrap).collect();
        let [by_kubectl, by_informerd] = &told[..] else { panic!("not one run each: {told:?}") };
        assert_eq!(by_informerd, by_kubectl);
        assert_eq!(by_informerd["spec"]["interactive"], false);
    }
}
