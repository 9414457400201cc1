//! What holds for any config file.

use proptest::prelude::*;

use super::tests::parse;
use crate::model::{
    IndexBy,
    fuzzing::{damaged, seeded},
};

const FILES: &[&str] = &[
    "caches:
  - resource: pods
    namespaces: [shop, ${NS}]
    labelSelector: app in (a,b),tier=web
    fieldSelector: spec.nodeName=${NODE}
    drop: [metadata.managedFields]
",
    "caches:
  - {resource: secrets, metadataOnly: true, optional: no, namespaceSelector: team}
  - resource: pods
    indexes: {a: '.spec.nodeName,.status.podIP', b: 'label:app', c: cel(object.spec.x), d: owner}
",
    "limits: {logBytes: 16Mi, memory: 1e9, idleTimeout: 1h30m, perCaller: {cpu: 250m}}
callers: [{username: 'system:serviceaccount:shop:agent', maxKeys: 1Ki, cpu: 1.5}]
",
    r#"{"caches": [{"resource": "pods", "indexes": {"a": "labels.a", "b": ".a['b'][*]"}}]}"#,
];
const PIECES: &[&str] = &[
    "$",
    "${EMPTY}",
    "${INJECTED}",
    "{",
    "}",
    "[",
    "]",
    ": ",
    ",",
    "&x ",
    "*x",
    "<<: ",
    "!",
    "#",
    "'",
    "\"",
    "\"\\e\\n\"",
    "\n",
    "\n---\n",
    "\t",
    " ",
    ".",
    "-",
    "0",
    "nan",
    "1e99",
    "null",
    "é",
];

fn is_one_line(message: &str) -> bool {
    message.contains(char::is_alphabetic) && !message.contains(char::is_control)
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_file_is_refused_in_one_line_or_has_usable_values(file in damaged(FILES, PIECES)) {
        let config = match parse(&file) {
            Ok(config) => config,
            Err(error) => {
                prop_assert!(is_one_line(&error) && !FILES.contains(&&*file), "{error:?}");
                return Ok(());
            }
        };
        prop_assert!(config.warnings.iter().all(|warning| is_one_line(warning)));
        prop_assert!(config.limits.log_bytes > 0 && !config.limits.idle_timeout.is_zero());
        for by in config.caches.iter().flat_map(|cache| cache.indexes.values()) {
            prop_assert_eq!(&IndexBy::parse(&by.to_string()).unwrap(), by);
        }
    }

    #[test]
    fn a_file_means_the_same_as_windows_saves_it(file in damaged(FILES, PIECES)) {
        let file = file.replace(['\r', '\u{feff}'], "");
        let windows = format!("\u{feff}{}", file.replace('\n', "\r\n"));
        let bytes: Vec<_> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        prop_assert_eq!(parse(bytes).ok(), parse(file).ok());
    }
}
