//! Label selectors as Kubernetes objects hold them.

use super::{LabelSelector, Requirement, Test};
use crate::json::Value;

impl LabelSelector {
    /// Reads a map of labels (as in a Service), a `LabelSelector` object (as in a Deployment) or a
    /// selector's text (as in a Scale). Returns `None` for any other value, null included.
    pub fn from_json(value: Value<'_>) -> Option<Self> {
        if value.is_string() {
            return Self::parse(&value.scalar()?).ok();
        }
        if !value.is_object() {
            return None;
        }
        // In a map of labels every value is a string, even under one of these two keys.
        let part = |key| value.get(key).filter(|part| !part.is_string());
        let (labels, expressions) = (part("matchLabels"), part("matchExpressions"));
        let labels = if expressions.is_none() { labels.or(Some(value)) } else { labels };
        let equalities = labels.into_iter().flat_map(Value::members).map(|member| {
            let test = Test::In(vec![member.value.scalar()?.into_owned()]);
            Some(Requirement { key: member.key.scalar()?.into_owned(), test })
        });
        let expressions = expressions.into_iter().flat_map(Value::items).map(expression);
        equalities.chain(expressions).collect::<Option<_>>().map(Self::of)
    }
}

fn expression(expression: Value<'_>) -> Option<Requirement> {
    let values = || {
        let values =
            expression.get("values")?.items().map(|value| value.scalar().map(String::from));
        let mut values: Vec<_> = values.collect::<Option<_>>()?;
        values.sort_unstable();
        values.dedup();
        (!values.is_empty()).then_some(values)
    };
    let test = match &*expression.get("operator")?.scalar()? {
        "In" => Test::In(values()?),
        "NotIn" => Test::NotIn(values()?),
        "Exists" => Test::Exists,
        "DoesNotExist" => Test::Absent,
        _ => return None,
    };
    Some(Requirement { key: expression.get("key")?.scalar()?.into_owned(), test })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_means_what_its_text_does() {
        let both = r#"{"matchLabels":{"a":"1"},"matchExpressions":[
            {"key":"b","operator":"In","values":["y","x"]},{"key":"c","operator":"NotIn","values":["z"]},
            {"key":"d","operator":"Exists"},{"key":"e","operator":"DoesNotExist"}]}"#;
        for (json, text) in [
            (both, Some("a=1,b in (x,y),c!=z,d,!e")),
            (r#"{"b":"2","a":"1"}"#, Some("a=1,b=2")),
            (r#"{"matchLabels":"x"}"#, Some("matchLabels=x")),
            (r#"{"matchLabels":null}"#, Some("")),
            (r#""a=1""#, Some("a=1")),
            ("{}", Some("")),
            ("null", None),
            (r#"["a"]"#, None),
            (r#"{"a":{"b":"c"}}"#, None),
            (r#"{"matchExpressions":[{"key":"a","operator":"In"}]}"#, None),
            (r#"{"matchExpressions":[{"key":"a","operator":"Near"}]}"#, None),
        ] {
            let expected = text.map(|text| LabelSelector::parse(text).unwrap());
            assert_eq!(LabelSelector::from_json(Value::new(json)), expected, "{json}");
        }
    }
}
