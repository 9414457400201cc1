//! What holds for any URL, `NO_PROXY`, kubeconfig and output of a plugin. `make fuzz` runs these
//! tests with more cases and new seeds.

use std::fs;

use proptest::{collection::vec, prelude::*, sample::Index, test_runner::RngSeed};

use crate::{Context, Url, kubeconfig::Exec, plugin, proxy::is_listed};

const SECRET: &str = "s3cr3t";
const URL: &str = "(https?://|HTTPS://|socks5://)?(me(:[@%2F:]{0,2}s3cr3t)?@)?\
                   (k8s\\.Example|10\\.0\\.0\\.1|\\[fd00::1\\]|[a1.:\\[\\]%*é-]{1,4})\
                   (:[+:]?[0-9]{0,5})?(/[a/%@:]{0,3})?([?#]s3cr3t)?";
const NO_PROXY_ENTRY: &str =
    "[*.]{0,2}(example|10\\.0\\.0\\.1|fd00::1|[\\[\\]:é]{0,3})([:/][0-9]{0,3})?";
const KUBECONFIG: &str = "current-context: a
contexts: [{name: a, context: {cluster: a, user: a}}]
clusters:
- name: a
  cluster: {server: 'https://k8s.example', certificate-authority-data: aGk=}
users:
- name: a
  user:
    token: s3cr3t
    exec: {apiVersion: client.authentication.k8s.io/v1beta1, command: ./a, args: [s3cr3t]}
";
const CREDENTIAL: &str = r#"{"apiVersion": "v1", "kind": "ExecCredential",
"status": {"token": "s3cr3t", "expirationTimestamp": "2030-01-01T00:00:00Z"}}"#;

/// The ASCII `sample`, with a few of its characters replaced by what means something in YAML.
fn damaged(sample: &'static str) -> impl Strategy<Value = String> {
    let edit = (any::<Index>(), 0..8_usize, "[\\[\\]{}:,&*!#'\"\\\\\n\t ~0-]{0,3}");
    vec(edit, 0..3).prop_map(move |edits| {
        let mut text = sample.to_owned();
        for (at, removed, piece) in edits {
            let start = at.index(text.len());
            text.replace_range(start..text.len().min(start + removed), &piece);
        }
        text
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn a_url_prints_without_its_login_and_reads_back(text in URL) {
        let Some(url) = Url::parse(&text) else { return Ok(()) };
        let printed = url.to_string();
        prop_assert!(!printed.contains(SECRET), "{printed}");
        let again = Url::parse(&printed).unwrap();
        prop_assert!(again.is_same_as(&url) && again.login.is_none(), "{printed}");
    }

    #[test]
    fn no_proxy_lists_a_server_if_any_one_entry_does(
        text in URL,
        entries in vec(NO_PROXY_ENTRY, 0..3),
    ) {
        let Some(url) = Url::parse(&text) else { return Ok(()) };
        let by_one = entries.iter().any(|entry| is_listed(&url, entry));
        prop_assert_eq!(is_listed(&url, &entries.join(" , ").to_uppercase()), by_one);
    }

    #[test]
    fn a_kubeconfig_is_read_or_refused_without_its_credentials(text in damaged(KUBECONFIG)) {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, &text).unwrap();
        if let Err(error) = Context::load(Some(file.path()), None) {
            let error = error.to_string();
            prop_assert!(text != KUBECONFIG, "{error}");
            prop_assert!(!error.contains(SECRET) && !error.contains(char::is_control), "{error:?}");
        }
    }

    #[test]
    fn a_plugin_gives_a_credential_or_is_refused_unquoted(output in damaged(CREDENTIAL)) {
        let exec = Exec { api_version: "v1".into(), ..Exec::default() };
        match plugin::parse(&exec, output.as_bytes()) {
            Ok(issued) => prop_assert!(issued.token.is_some_and(|token| !token.is_empty())),
            Err(error) => prop_assert!(output != CREDENTIAL && !error.contains(SECRET), "{error}"),
        }
    }
}
