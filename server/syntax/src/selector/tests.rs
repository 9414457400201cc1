use super::*;

fn labels(text: &str) -> LabelSelector {
    LabelSelector::parse(text).unwrap()
}

fn fields(text: &str) -> FieldSelector {
    FieldSelector::parse(text).unwrap()
}

fn pods(text: &str) -> FieldFilter {
    fields(text).bind("", "pods", true).unwrap()
}

#[test]
fn label_selectors_have_one_canonical_form() {
    for (text, canonical) in [
        (" \t", ""),
        ("b == 2 , a in (1),a=1", "a=1,b=2"),
        ("a notin (y,x,y),!b,c,d>007", "a notin (x,y),!b,c,d>7"),
        ("a in (),b in (x,),c!=", "a=,b in (,x),c!="),
        ("in in (notin)", "in=notin"),
    ] {
        assert_eq!(labels(text).to_string(), canonical);
    }
}

#[test]
fn a_narrower_label_selector_implies_a_wider_one() {
    for (narrow, wide) in [
        ("a=1", ""),
        ("a=1", "a"),
        ("a=1", "a in (1,2),a!=3,a<3"),
        ("!a", "a!=1"),
        ("a>5", "a>4,a,a!=x"),
        ("a!=1,a!=2,b", "a notin (1,2)"),
    ] {
        assert!(labels(narrow).implies(&labels(wide)), "{narrow} implies {wide}");
        assert!(!labels(wide).implies(&labels(narrow)), "{wide} does not imply {narrow}");
    }
}

#[test]
fn a_path_may_hold_operators_and_commas() {
    let selector = fields(r#".c[?(@.t!="a,]=b")].s==x\,y,spec.nodeName=n"#);
    assert_eq!(selector.to_string(), r".c[?(@.t!='a,]=b')].s=x\,y,spec.nodeName=n");
    assert!(selector.has_paths());
    assert!(!selector.without(&fields(r".c[?(@.t!='a,]=b')].s=x\,y")).has_paths());
}

#[test]
fn a_path_matches_any_of_its_scalars_and_reads_nothing_as_empty() {
    let pod = r#"{"list":[1,"two"],"null":null,"map":{}}"#;
    for (text, expected) in [
        (".list[*]=1,.list[*]=two", true),
        (".list[*]!=1", false),
        (".list[*]=", false),
        (".absent=,.null=", true),
        (".map=", false),
    ] {
        assert_eq!(pods(text).matches("ns", "p", || pod), expected, "{text}");
    }
}

#[test]
fn only_a_single_valued_field_rules_out_other_values() {
    assert!(fields("status.phase=Running").implies(&fields("status.phase!=Failed")));
    assert!(!fields("status.phase=Failed").implies(&fields("status.phase!=Failed")));
    assert!(!fields(".list[*]=a").implies(&fields(".list[*]!=b")));
}

#[test]
fn the_body_is_read_only_when_the_key_passes() {
    let unread = || -> &str { panic!("the body was read") };
    assert!(pods("metadata.name=p,metadata.namespace!=other").matches("ns", "p", unread));
    assert!(!pods(".a=b,metadata.namespace=other").matches("ns", "p", unread));
}

#[test]
fn an_index_is_never_asked_for_a_default() {
    let filter = pods("spec.host=n,spec.hostNetwork=false,status.podIP=,status.phase!=Failed");
    let found: Vec<_> = filter.equalities().map(|(path, v)| format!("{path}={v}")).collect();
    assert_eq!(found, [".spec.nodeName=n"]);
    let events = fields("source=kubelet").bind("", "events", true).unwrap();
    assert_eq!((events.equalities().count(), events.paths().count()), (0, 2));
}

#[test]
fn an_unknown_field_is_refused_or_left_to_the_apiserver() {
    let selector = fields("metadata.name=a,metadata.namespace=b,spec.nodename=c");
    let refusal = selector.bind("", "pods", true).unwrap_err().to_string();
    assert!(refusal.contains("\"spec.nodename\"") && refusal.contains("spec.nodeName"));

    let custom = selector.bind("example.com", "widgets", true).unwrap();
    assert_eq!((custom.name(), custom.namespace()), (Some("a"), Some("b")));
    assert!(custom.unverified().eq(["spec.nodename"]));
    let clusterwide = selector.bind("example.com", "widgets", false).unwrap();
    assert!(clusterwide.unverified().eq(["metadata.namespace", "spec.nodename"]));
}

#[test]
fn an_overlong_selector_is_refused() {
    let text = "a=b,".repeat(MAX_LEN / 4 - 1) + "c=dd";
    assert!(LabelSelector::parse(&text).is_ok() && FieldSelector::parse(&text).is_ok());
    assert!(matches!(LabelSelector::parse(&format!("{text}d")), Err(Error::TooLong(_))));
    assert!(matches!(FieldSelector::parse(&format!("{text}d")), Err(Error::TooLong(_))));
}
