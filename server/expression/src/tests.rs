use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};
use serde_json::json;

use super::*;

const POD: &str = r#"{"kind":"Pod","metadata":{"name":"web-1","namespace":"shop",
    "creationTimestamp":"2026-01-02T03:04:05Z","labels":{"tier":"front","a.io/b":"x","z":"y"},
    "finalizers":["keep"],"annotations":{"note":"s3cr3t \"é\""}},
    "spec":{"priority":7,"share":0.5,"big":18446744073709551616,"gone":null,"hostNetwork":false,
    "containers":[{"name":"app","image":"shop/web:1.2","memory":"1.5Gi","ports":[80,443]},
                  {"name":"proxy","image":"envoy:3","memory":"500M"}]}}"#;

fn holds(text: &str, object: &str) -> Result<bool, Failure> {
    let expression = Expression::parse(text).unwrap_or_else(|error| panic!("{text}: {error}"));
    expression.holds(&[object], Limit::Full)
}

fn refusal(text: &str) -> String {
    Expression::parse(text).unwrap_err().to_string()
}

const TRUTHS: &[&str] = &[
    "object.metadata.namespace == 'shop' && !object.spec.hostNetwork",
    "object.spec.priority > 6.5 && object.spec.share == 0.5 && object.spec.big > 1e19",
    "type(object.spec.priority) == int && object.spec.gone == null && has(object.spec.gone)",
    "object.metadata.labels['a.io/b'] == 'x' && object.metadata.annotations.note.endsWith('\"é\"')",
    "'tier' in object.metadata.labels && !('app' in object.metadata.labels)",
    "'keep' in object.metadata.finalizers && size(object.metadata.labels) == 3",
    "object.metadata.name.size() == 5 && size(object.spec.containers) == 2",
    "!has(object.status) && object.?status.?phase.orValue('none') == 'none'",
    "object.?metadata.labels[?'tier'] == optional.of('front')",
    "object.?metadata.name.optMap(n, n + '!').value() == 'web-1!'",
    "object.status.phase == 'Running' || object.kind == 'Pod'",
    "object.spec.containers.exists(c, has(c.ports) && 443 in c.ports)",
    "object.spec.containers.exists_one(c, c.image.matches('^shop/.*:\\\\d'))",
    "object.spec.containers.filter(c, c.name != 'app')[0].image == 'envoy:3'",
    "object.spec.containers[1].name == 'proxy' && object.spec.containers[0.0].name == 'app'",
    "object.spec.containers.all(i, c, (i == 0) == (c.name == 'app'))",
    "object.spec.containers.all(object, object.name != '')",
    "object.metadata.labels.map(k, k).join(',') == 'a.io/b,tier,z'",
    "object.metadata.labels.transformList(k, v, v) == ['x', 'front', 'y']",
    "object.metadata.labels.transformMap(k, v, v + v).z == 'yy'",
    "object.metadata.labels.all(k, object.metadata.labels[k] != '')",
    "object.spec.containers.sortBy(c, c.image)[0].name == 'proxy'",
    "(object.spec.priority > 1 ? object.metadata : object.spec).name == 'web-1'",
    "timestamp(object.metadata.creationTimestamp) + duration('1h') > timestamp('2026-01-02T04:00:00Z')",
    "object.spec.containers.all(c, quantity(c.memory).isGreaterThan(quantity('400Mi')))",
    "quantity('1Ki').add(24).sub(quantity('48')) == quantity('1k') && !isQuantity('1KB')",
    "quantity('1500m').asApproximateFloat() == 1.5 && !quantity('1500m').isInteger()",
    "quantity('-2k').asInteger() == -2000 && sign(quantity('-2k')) == -1",
    "[3, 1, 2].min() == 1 && [3, 1, 2].max() == 3 && [3, 1, 2].sum() == 6 && [].sum() == 0",
    "[1, 2, 2].isSorted() && ![2, 1].isSorted() && [1, 2, 2].lastIndexOf(2) == 2 && [1].indexOf(0) == -1",
    "'a1 b22'.find('[0-9]+') == '1' && 'a1 b22'.findAll('[0-9]+') == ['1', '22']",
    "sets.contains([1, 2], [2]) && math.greatest(1, 2) == 2 && [1, 1].distinct() == [1]",
    "cidr('10.0.0.0/8').containsIP('10.1.2.3') && base64.decode('YQ==') == b'a'",
];

#[test]
fn conditions_mean_what_they_do_in_kubernetes() {
    for text in TRUTHS {
        assert_eq!(holds(text, POD), Ok(true), "{text}");
        assert_eq!(holds(&format!("!({text})"), POD), Ok(false), "{text}");
    }
}

#[test]
fn the_fuzzers_laws_hold() {
    TRUTHS.iter().for_each(|text| laws::expression(text, POD));
    ["1.5Gi", "-1n", "1e29"].into_iter().for_each(laws::quantity);
}

#[test]
fn values_are_text() {
    for (text, expected) in [
        ("object.spec.containers.map(c, c.image.split(':')[0])", &["shop/web", "envoy"][..]),
        ("[object.spec.priority, object.spec.share, true, null, 3u]", &["7", "0.5", "true", "3"]),
        ("object.?status.?phase", &[]),
        ("object.?metadata.finalizers", &["keep"]),
        ("[quantity('1.5Ki'), quantity('-250m'), duration('90s')]", &["1536", "-0.25", "90"]),
        ("timestamp('2026-01-02T04:04:05+01:00')", &["2026-01-02T03:04:05Z"]),
    ] {
        let values = Expression::parse(text).unwrap().values(POD, Limit::Quick);
        assert_eq!(values.unwrap(), expected, "{text}");
    }
    let map = Expression::parse("object.metadata").unwrap().values(POD, Limit::Quick);
    assert!(map.unwrap_err().to_string().contains("type map"));
}

#[test]
fn a_predicate_sees_both_versions() {
    let grew = Expression::parse_with_old("object.n > oldObject.n").unwrap();
    assert_eq!(grew.holds(&[r#"{"n":2}"#, r#"{"n":1}"#], Limit::Quick), Ok(true));
    assert_eq!(grew.holds(&[r#"{"n":1}"#, r#"{"n":2}"#], Limit::Quick), Ok(false));
}

#[test]
fn a_refusal_has_the_position_and_the_cause() {
    for (text, expected) in [
        ("object.a = 1", "line 1, column 10: a single `=`"),
        ("object.a and object.b", "write `&&`"),
        (".spec.a == 1", "write object.spec"),
        ("object.labels.a.io/b == 1", "goes in brackets"),
        ("object.a ==\n  (1 + ]", "line 2, column 8: "),
        ("", "line 1, column 1: "),
        (
            "true &&\n 'é' == spec.a",
            "line 2, column 9: there is no variable `spec`: write object.spec",
        ),
        ("object.a != oldObject.a", "column 13: there is no variable `oldObject`"),
        ("object.a.startswith('x')", "there is no function `startswith`"),
        ("__(1)", "there is no function `__`"),
        ("object.a.matches('(')", "column 18: in the regular expression"),
        ("object.a.matches('(a{999}){999}')", "in the regular expression"),
        (&format!("'a'.matches('{}')", "(a)".repeat(33)), "at most 32 groups"),
        ("Pod{a: 1}", "no message types"),
        (&"1".repeat(5000), "at most 4096 bytes"),
        (&format!("{}1{}", "(".repeat(2000), ")".repeat(2000)), "32 levels"),
        (&"[".repeat(4000), "32 levels"),
        (&format!("object{}", ".a".repeat(2000)), "32 levels"),
        (&format!("1{}", "+1".repeat(2000)), "32 levels"),
    ] {
        assert!(refusal(text).contains(expected), "{text}: {}", refusal(text));
    }
}

#[test]
fn the_deepest_expression_runs_on_a_small_stack() {
    let text = format!("{}true{}", "[1].all(x, ".repeat(14), ")".repeat(14));
    let thread = std::thread::Builder::new().stack_size(128 << 10);
    assert_eq!(thread.spawn(move || holds(&text, POD)).unwrap().join().unwrap(), Ok(true));
}

#[test]
fn a_failure_names_the_cause_and_quotes_no_value() {
    let note = "object.metadata.annotations.note";
    for (text, expected) in [
        ("object.status.phase == 'x'".into(), r#"no such key "status""#),
        (format!("object.metadata.labels[{note}] == 'x'"), "the key is computed"),
        (format!("{note} + 1 == 2"), "cannot add"),
        (format!("{note} < 1"), "(string, int)"),
        (format!("int({note}) == 1"), "int cannot take"),
        (format!("quantity({note}).sign() == 1"), "quantity cannot take"),
        (format!("'a'.matches({note} + '(')"), "matches cannot take"),
        (format!("{{{note}: 1, {note}: 2}} == {{}}"), "a key twice"),
        ("object.spec.containers[0.5] == null".into(), "found a fraction"),
        ("object.spec.containers[1e300] == null".into(), "a huge number"),
        (note.into(), "type string, not a bool"),
    ] {
        let failure = holds(&text, POD).unwrap_err().to_string();
        assert!(failure.contains(expected) && !failure.contains("s3cr3t"), "{text}: {failure}");
    }
}

#[test]
fn each_way_to_multiply_work_meets_the_limit() {
    let numbers: Vec<_> = (0..5000).collect();
    let deep = (0..100).fold(json!(1), |inner, _| json!([inner]));
    let object = json!({"text": "a".repeat(200_000), "list": numbers, "deep": deep}).to_string();
    for text in [
        "object.list.all(a, object.list.all(b, true))",
        "object.list.all(a, object.text == object.text)",
        "object.list.all(a, a in object.list)",
        "object.list.all(a, size(object.text) > 0)",
        "object.list.all(a, object.?list[0] != null)",
        "[optional.of(object)].all(o, object.list.all(a, has(o.list)))",
        "size(object.list.map(a, object.text)) > 0",
        &format!("size(['ab']{}) > 0", ".map(s, s + s + s + s)".repeat(14)),
        "object.text.replace('', object.text) != ''",
        "object.text.indexOf(object.text + 'b') < 0",
        "size(object.list.map(a, '').join(object.text)) > 0",
        "size(object.list.distinct()) > 0",
        "sets.contains(object.list, object.list)",
        "object.text.matches('(a{30}){30}b')",
        "size(object.text.findAll('a')) > 0",
        "object.deep == object.deep",
        "object.list.all(a, lists.range(256) || true)",
        &format!("object.list.all(a, '{}'.charAt(0) == 'a')", "a".repeat(3000)),
        &format!("object.list.all(a, !has(object.{}))", "a".repeat(3000)),
        &format!("object.list.all({}, true)", "a".repeat(3000)),
    ] {
        // No operator absorbs this failure.
        assert_eq!(holds(&format!("{text} || true"), &object), Err(Failure::TooCostly), "{text}");
    }
    assert_eq!(holds("object.list.map(a, a + 1).sum() > 0", &object), Ok(true));
}

#[test]
fn only_what_is_read_is_decoded() {
    let object =
        json!({"big": vec![0; 100_000], "spec": {"cs": [{"a": 1, "b": vec![0; 100_000]}]}});
    let quick = |text| Expression::parse(text).unwrap().holds(&[&object.to_string()], Limit::Quick);
    assert_eq!(quick("has(object.big) && object.spec.cs.all(c, c.a == 1)"), Ok(true));
    assert_eq!(quick("object.spec != null"), Err(Failure::TooCostly));
}

#[test]
fn the_paths_that_are_read_are_known() {
    for (text, used, probed) in [
        ("object.a.b == 1 && has(object.c.d)", ".a.b", ".c.d"),
        ("object.a['b.c'] == object.?d[?'e'].orValue(1)", ".a['b.c'] .d.e", ""),
        ("object.cs.exists(c, c.image == 'x')", ".cs[*].image", ".cs[*]"),
        ("object.m[object.k] == 1", ".k .m[*]", ""),
        ("'k' in object.m", ".m[0]", ".m.k"),
        ("object == null", ".[*]", ""),
    ] {
        let expression = Expression::parse(text).unwrap();
        let spell =
            |paths: &[Path]| paths.iter().map(Path::to_string).collect::<Vec<_>>().join(" ");
        assert_eq!(spell(expression.paths_used()), used, "{text}");
        assert_eq!(spell(expression.paths_probed()), probed, "{text}");
    }
}

#[test]
fn quantities_are_read_as_in_kubernetes() {
    for (text, expected) in [
        ("1.5Gi", Some("1610612736")),
        ("+.5", Some("0.5")),
        ("5.", Some("5")),
        ("12e-1", Some("1.2")),
        ("1E", Some("1000000000000000000")),
        ("1E3", Some("1000")),
        ("-0.1n", Some("-0.000000001")),
        ("1e-99", Some("0.000000001")),
        ("0e99", Some("0")),
        ("1e99", None),
        ("1K", None),
        ("1.2.3", None),
        ("m", None),
        ("--1", None),
        ("", None),
    ] {
        assert_eq!(Quantity::parse(text).map(|q| q.to_string()).as_deref(), expected, "{text}");
    }
}

fn json() -> impl Strategy<Value = serde_json::Value> {
    let leaf = prop_oneof![Just(json!(null)), Just(json!(1)), Just(json!("a")), Just(json!(true))];
    leaf.prop_recursive(4, 24, 3, |inner| {
        prop_oneof![
            1 => prop::collection::vec(inner.clone(), 0..3).prop_map(|items| json!(items)),
            3 => prop::collection::btree_map("[ab]", inner, 1..4).prop_map(|members| json!(members)),
        ]
    })
}

/// Expressions on the variable `x`. In a form, `#` and `$` stand for two smaller ones.
fn expression() -> impl Strategy<Value = String> {
    const FORMS: &[&str] = &[
        "#.a",
        "#.b",
        "#.a",
        "#[0]",
        "#.?a",
        "#[?'b'].orValue($)",
        "#[$]",
        "has(#.a)",
        "size(#)",
        "('a' in #)",
        "(# == $)",
        "(has(#.b) ? # : $)",
        "#.map(x, $)",
        "#.filter(x, $ != null)",
        "#.transformList(k, x, $)",
        "[#, $]",
    ];
    Just("x".to_owned()).prop_recursive(3, 8, 2, |inner| {
        (prop::sample::select(FORMS), inner.clone(), inner)
            .prop_map(|(form, left, right)| form.replace('#', &left).replace('$', &right))
    })
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), cases: 200, ..Config::default() })]

    #[test]
    fn decoding_a_part_gives_the_result_of_decoding_all(
        text in expression(),
        values in prop::collection::vec(json(), 20),
    ) {
        let part = format!("object.xs.map(x, '%s'.format([{text}]))");
        let all = Expression::parse(&format!("object != null ? {part} : []")).unwrap();
        let part = Expression::parse(&part).unwrap();
        for value in values {
            let object = json!({"xs": [value]}).to_string();
            prop_assert_eq!(part.values(&object, Limit::Full), all.values(&object, Limit::Full));
        }
    }
}
