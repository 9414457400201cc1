//! Files as people save them, folders, and files that are refused.

use std::{fs, os::unix::fs::symlink};

use informerd_tests::{Scratch, config_map};
use serde_json::json;

use super::Served;
use crate::fixture::assert_mentions;

/// A ConfigMap in six lines of YAML.
fn manifest(name: &str) -> String {
    let head =
        format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}, namespace: shop}}");
    format!("{head}\ndata:\n  value: |\n    grüß 🦀\n")
}

fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(to_bytes).collect()
}

#[tokio::test]
async fn every_way_to_save_the_same_objects_gives_the_same_answer() {
    let yaml = format!("{}---\n{}", manifest("a"), manifest("b"));
    let expected = Served::text(&yaml, &[]).await.objects("list cm -A").await;
    assert_eq!(expected.len(), 2);
    assert_eq!(expected[1]["data"]["value"], "grüß 🦀\n");

    let [a, b] = ["a", "b"].map(|name| config_map("shop", name, "grüß 🦀\n"));
    let list = format!("{:#}\n", json!({"apiVersion": "v1", "kind": "List", "items": [b, a]}));
    let untyped = [&a, &b].map(|map| json!({"metadata": map["metadata"], "data": map["data"]}));
    let raw = json!({"apiVersion": "v1", "kind": "ConfigMapList", "items": untyped});
    let windows = |text: &str| text.replace('\n', "\r\n");
    let forms: [(&str, Vec<u8>); 13] = [
        ("BOM and CRLF", format!("\u{feff}{}", windows(&yaml)).into()),
        ("files with BOMs, joined", format!("\u{feff}{}---\n\u{feff}{yaml}", manifest("a")).into()),
        ("UTF-16LE", utf16(&windows(&yaml), u16::to_le_bytes)),
        ("UTF-16BE", utf16(&yaml, u16::to_be_bytes)),
        ("empty documents", format!("---\n# none\n---\n{yaml}---\n---\nnull\n...\n").into()),
        ("an object twice", format!("{yaml}---\n{}", manifest("a")).into()),
        ("a YAML List", format!("apiVersion: v1\nkind: List\nitems:\n- {a}\n- {b}\n").into()),
        ("JSON documents", format!("{a}\n---\n{b}").into()),
        ("a JSON List", list.clone().into()),
        ("JSON from PowerShell", utf16(&windows(&list), u16::to_le_bytes)),
        ("the apiserver's own list", raw.to_string().into()),
        ("JSON lines", format!("{a}\n{b}\n").into()),
        ("a JSON array", json!([a, b]).to_string().into()),
    ];
    for (form, bytes) in forms {
        assert_eq!(Served::text(bytes, &[]).await.objects("list cm -A").await, expected, "{form}");
    }
}

#[tokio::test]
async fn a_folder_is_read_to_any_depth_without_what_is_hidden_or_no_object() {
    let dir = Scratch::new();
    for folder in ["deep/er", ".git"] {
        fs::create_dir_all(dir.path().join(folder)).unwrap();
    }
    dir.write("a.YML", manifest("a"));
    dir.write("deep/er/b.json", config_map("shop", "b", "").to_string());
    dir.write(".git/c.yaml", manifest("c"));
    dir.write("pod.log", "{ not YAML");
    dir.write("empty.yaml", "");
    dir.write("web.yaml", "{apiVersion: app/v1, kind: Deployment, metadata: {name: web}}");
    dir.write("values.yaml", "replicas: 2\n");
    symlink(dir.path(), dir.path().join("deep/circle")).unwrap();
    let other = Scratch::new();
    let file = other.write("no-extension", manifest("d"));

    let served = Served::start(dir.path(), &["--from", file.to_str().unwrap()]).await;
    assert_eq!(served.keys("list cm -A").await, ["shop/a", "shop/b", "shop/d"]);
    assert_mentions(
        served.log(),
        &["values.yaml:1: skipped", "empty.yaml: skipped", "`apiVersion: apps/v1`"],
    );
}

#[tokio::test]
async fn of_an_object_in_several_dumps_the_newest_is_served() {
    let dumps = ["9", "10", "8"].map(|version| {
        let mut map = config_map("shop", "a", version);
        map["metadata"]["resourceVersion"] = version.into();
        map.to_string()
    });
    let maps = Served::text(dumps.join("\n"), &[]).await.objects("list cm -A").await;
    assert_eq!(maps.len(), 1);
    assert_eq!(maps[0]["data"]["value"], "10");
}

#[tokio::test]
async fn a_bad_file_is_refused_in_one_line_that_has_its_place_and_no_value() {
    let good = manifest("a");
    let second = |text: &str| format!("{good}---\n{text}");
    let secret = |rest: &str| second(&format!("apiVersion: v1\nkind: Secret\n{rest}"));
    let map = config_map("shop", "a", "hunter2");
    let nameless = r#"{"apiVersion": "v1", "kind": "Pod", "metadata": {}}"#;
    let aliases = (1..30).map(|n| format!("k{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1));
    let aliases = format!("k0: &a0 {}\n{}", "hunter2".repeat(1000), String::from_iter(aliases));
    let cases: [(String, &[&str]); 18] = [
        (secret("data: \"hunter2\" b\n"), &["bad:10:"]),
        (secret("metadata:\n  name: {{ .Values.name }}\n"), &["bad:11:", "template"]),
        (secret("metadata: {}\n"), &["bad:8:", "metadata.name"]),
        (secret("metadata: {name: a, labels: {v: 1}}\n"), &["bad:8:", "\"v\"", "quote it"]),
        (secret("metadata: {name: a}\nstringData: {k: [hunter2]}\n"), &["bad:8:", "stringData"]),
        (second("kind: Pod\nmetadata: {name: a}\n"), &["bad:8:", "apiVersion"]),
        (good.replace("ConfigMap", "Configmap"), &["bad:1:", "did you mean ConfigMap?"]),
        (second("password: hunter2\n"), &["bad:8:", "not a Kubernetes object"]),
        (second(&map.to_string()), &["bad:8:", "shop/a", "bad:1", "differs"]),
        (format!("{good}{}", manifest("b")), &["bad:8:", "---"]),
        (format!("kind: List\nitems:\n- {map}\n- {nameless}\n"), &["bad:4 (item 2)"]),
        (format!("{{\"kind\": \"List\", \"items\": [\n{map},\n{nameless}]}}"), &["bad:3 (item 2)"]),
        (format!("{{\"kind\": \"List\", \"items\": [\n{map},\n{{\"a\": "), &["bad:3:"]),
        (format!("apiVersion: v1\nitems:\n- {map}\n"), &["bad:1:", "cut short"]),
        (secret("metadata: {name: a, namespace: $NS}\n"), &["bad:8:", "metadata.namespace"]),
        ("# nothing\n".into(), &["bad:", "no Kubernetes object"]),
        (format!("a: {}", "[".repeat(10_000)), &["bad:1:"]),
        (aliases, &["bad:", "aliases"]),
    ];
    let dir = Scratch::new();
    for (text, words) in cases {
        let line = Served::refusal(&dir.write("bad", text), &[]).await;
        assert_mentions(&line, words);
        assert!(line.lines().count() == 1 && !line.contains("hunter2"), "{line}");
    }
    let latin1 = dir.write("bad", b"a: b\nc: gr\xfc\xdf\n");
    assert_mentions(Served::refusal(&latin1, &[]).await, &["bad:2:", "UTF-8"]);
    let missing = dir.path().join("missing");
    assert_mentions(Served::refusal(&missing, &[]).await, &["cannot read", "missing"]);
}
