//! Parses the values of `--owns` and `--watches`: `RESOURCE;option=value;...`. The separator is
//! a semicolon because selectors use commas. An unknown or misplaced option is an error.

use informerd_client::{Mapping, Source};

const NO_MAPPING: &str = "add a mapping: ;by-path=PATH, ;by-index=INDEX, \
    ;by-selector-in-primary=PATH, ;by-selector-in-source=PATH or ;key=NAMESPACE/NAME";

#[derive(Clone, Debug)]
pub struct Spec {
    source: Source,
    namespace: Option<String>,
}

impl Spec {
    pub fn source(&self, default_namespace: &str) -> Source {
        self.source.clone().namespace(self.namespace.as_deref().unwrap_or(default_namespace))
    }
}

pub fn owned(text: &str) -> Result<Spec, String> {
    let (spec, rest) = parse(text);
    rest.finish().map(|()| spec)
}

pub fn watched(text: &str) -> Result<(Spec, Mapping), String> {
    let (spec, mut rest) = parse(text);
    let mapping = if let Some(name) = rest.value("by-path") {
        Mapping::ByPath { name, namespace: rest.value("namespace-path") }
    } else if let Some(index) = rest.value("by-index") {
        let all_namespaces = rest.flag("all-namespaces");
        Mapping::ByIndex { index, value: rest.value("value-path"), all_namespaces }
    } else if let Some(path) = rest.value("by-selector-in-primary") {
        Mapping::BySelectorInPrimary { path, all_namespaces: rest.flag("all-namespaces") }
    } else if let Some(path) = rest.value("by-selector-in-source") {
        Mapping::BySelectorInSource { path, all_namespaces: rest.flag("all-namespaces") }
    } else if let Some(key) = rest.value("key") {
        let (namespace, name) = key.split_once('/').unwrap_or(("", &key));
        Mapping::Key { namespace: namespace.into(), name: name.into() }
    } else {
        return Err(NO_MAPPING.into());
    };
    rest.finish().map(|()| (spec, mapping))
}

fn parse(text: &str) -> (Spec, Options<'_>) {
    let mut parts = split(text).into_iter().map(str::trim);
    let resource = parts.next().unwrap_or_default();
    let mut options = Options(parts.filter(|part| !part.is_empty()).collect());
    let source = Source::new(resource)
        .label_selector(options.value("selector").unwrap_or_default())
        .field_selector(options.value("field-selector").unwrap_or_default())
        .changed(std::iter::from_fn(|| options.value("changed")))
        .filter(options.value("where").unwrap_or_default())
        .changed_when(options.value("changed-when").unwrap_or_default())
        .cached_scope(options.flag("cached-scope"))
        .optional(options.flag("optional"));
    (Spec { source, namespace: options.value("namespace") }, options)
}

/// Splits at semicolons, other than those in the quoted strings of a CEL expression.
fn split(mut text: &str) -> Vec<&str> {
    let mut parts = Vec::new();
    while let Some(end) = separator(text) {
        parts.push(&text[..end]);
        text = &text[end + 1..];
    }
    parts.push(text);
    parts
}

/// Where the option at the start of `text` ends, if another follows.
fn separator(text: &str) -> Option<usize> {
    let first = text.find(';')?;
    let is_cel = text[..first].split_once('=').is_some_and(|(name, value)| {
        matches!(name.trim(), "where" | "changed-when") || value.starts_with("cel(")
    });
    if !is_cel {
        return Some(first);
    }
    let mut open_quote = None;
    let mut chars = text.char_indices();
    while let Some((at, character)) = chars.next() {
        match (character, open_quote) {
            (';', None) => return Some(at),
            ('\'' | '"', None) => open_quote = Some(character),
            ('\\', Some(_)) => _ = chars.next(),
            (_, Some(quote)) if character == quote => open_quote = None,
            _ => {}
        }
    }
    None
}

/// The options that the parser has not consumed yet.
struct Options<'a>(Vec<&'a str>);

impl Options<'_> {
    fn value(&mut self, name: &str) -> Option<String> {
        let prefix = format!("{name}=");
        let at = self.0.iter().position(|option| option.starts_with(&prefix))?;
        Some(self.0.remove(at)[prefix.len()..].into())
    }

    fn flag(&mut self, name: &str) -> bool {
        self.0.extract_if(.., |option| *option == name).count() > 0
    }

    fn finish(self) -> Result<(), String> {
        self.0.first().map_or(Ok(()), |option| {
            Err(format!("the option {option:?} is unknown, repeated or out of place"))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_keep_their_commas_and_equals_signs() {
        let (spec, mapping) =
            watched("cm;selector=a=b,c in (d,e);changed=data;changed=x;key=shop/all").unwrap();
        let expected = Source::new("cm")
            .namespace("inherited")
            .label_selector("a=b,c in (d,e)")
            .changed(["data", "x"]);
        assert_eq!(format!("{:?}", spec.source("inherited")), format!("{expected:?}"));
        assert_eq!(format!("{mapping:?}"), r#"Key { namespace: "shop", name: "all" }"#);
    }

    #[test]
    fn only_an_expression_may_quote_a_semicolon() {
        let parts =
            ["cm", r#"where=a==';\';' || a=="';""#, "field-selector=a=o'x", "by-path=cel(';')"];
        assert_eq!(split(&parts.join(";")), parts);
    }

    #[test]
    fn an_option_that_nothing_takes_is_refused() {
        assert!(owned("pods;selektor=a").unwrap_err().contains("selektor=a"));
        assert!(owned("pods;by-path=.a").unwrap_err().contains("by-path"));
        assert!(watched("pods;by-path=.a;key=b").unwrap_err().contains("key=b"));
        assert!(watched("pods").unwrap_err().contains("add a mapping"));
    }
}
