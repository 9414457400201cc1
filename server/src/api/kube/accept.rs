//! Decides from an `Accept` header whether JSON will do, and in which form.

/// The media types that the apiserver may prefer to JSON, and that carry the same objects.
const BINARY: [&str; 2] = ["application/vnd.kubernetes.protobuf", "application/cbor"];
const WILDCARDS: [&str; 2] = ["*/*", "application/*"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    Whole,
    Metadata,
}

/// Returns `None` unless the apiserver would answer in a form that the client also takes as JSON.
///
/// The apiserver takes the first clause that it can serve, and tries wildcards last. A clause with a
/// weight or an unknown parameter could change that order, so it makes the whole header unknown.
pub fn form(header: &str, is_watch: bool) -> Option<Form> {
    if header.is_empty() {
        return Some(Form::Whole);
    }
    let clauses = header.split(',').map(|clause| parse_clause(clause, is_watch));
    let clauses: Vec<_> = clauses.collect::<Option<_>>()?;
    let first = clauses.iter().find(|(media_type, _)| !WILDCARDS.contains(media_type));
    let form = first.map_or(Form::Whole, |(_, form)| *form);
    let is_json = |(media_type, own): &(&str, Form)| *own == form && !BINARY.contains(media_type);
    clauses.iter().any(is_json).then_some(form)
}

fn parse_clause(clause: &str, is_watch: bool) -> Option<(&str, Form)> {
    let mut parts = clause.split(';').map(|part| part.trim_matches(' '));
    let media_type = parts.next()?;
    let mut parameters: Vec<_> = parts.collect();
    parameters.sort_unstable();
    let is_concrete = media_type == "application/json" || BINARY.contains(&media_type);
    let kind = if is_watch { "as=PartialObjectMetadata" } else { "as=PartialObjectMetadataList" };
    if parameters.is_empty() && (is_concrete || WILDCARDS.contains(&media_type)) {
        Some((media_type, Form::Whole))
    } else if is_concrete && parameters == [kind, "g=meta.k8s.io", "v=v1"] {
        Some((media_type, Form::Metadata))
    } else {
        None
    }
}
