//! get, list and index: the reads that print one answer.

use anyhow::Result;
use futures::{StreamExt, stream};
use informerd_client::{Error, List, Object, PageOptions, Query, State};

use crate::{
    apiserver,
    context::Cluster,
    exit::{self, Negative, Usage},
    flags::{Order, Read},
    output::{self, note},
    print::{Printer, Section},
    target::{self, Target},
    warn::{self, LeftOut},
};

const CONCURRENT_READS: usize = 8;

/// What informerd has for one resource.
struct Answer {
    section: Section,
    resource_version: String,
    /// A phrase that names the namespace, for messages.
    place: String,
    is_of_category: bool,
}

impl Answer {
    fn new(resource: &str, objects: Vec<Object>, state: State, place: String) -> Self {
        warn::about(&state);
        let section = Section { resource: resource.into(), objects };
        Self { section, resource_version: state.resource_version, place, is_of_category: false }
    }

    fn of_list(resource: &str, list: List, limit: u32, place: String) -> Self {
        let answer = Self::new(resource, list.objects, list.state, place);
        if list.truncated {
            note(&format!("warning: more than {limit} objects match"));
        }
        answer
    }
}

/// Prints what the arguments name. Like kubectl, it goes on after one of them fails.
pub async fn get(cluster: &Cluster, read: &Read, names: &[String], order: &Order) -> Result<()> {
    let printer = Printer::new(cluster, read)?;
    let targets = target::parse(&read.resource, names)?;
    let has_names = targets.iter().any(|target| target.name.is_some());
    if has_names && targets.len() > 1 && (order.is_sorted() || order.limit > 0) {
        let message = "--sort-by, --reverse and --limit are for lists, and not for names";
        return Err(Usage(message.into()).into());
    }

    let reader = Reader { cluster, read, order };
    let results = stream::iter(&targets).map(|target| reader.resource_or_category(target));
    let mut results = results.buffered(CONCURRENT_READS);
    let mut answers = Vec::new();
    let mut failures = Vec::new();
    while let Some(result) = results.next().await {
        match result {
            Ok(found) => answers.extend(found),
            Err(error) if exit::is_unreachable(&error) => return Err(error),
            Err(error) => failures.push(error),
        }
    }

    let printed = match &answers[..] {
        [] => Ok(()),
        [one] if has_names && targets.len() == 1 && !one.is_of_category => {
            output::print(&printer.object(&one.section).await?)
        }
        _ => {
            let is_mixed = answers.iter().any(|answer| answer.is_of_category)
                || targets.iter().any(|target| target.resource != targets[0].resource);
            print_list(&printer, answers, is_mixed).await
        }
    };
    // The last failure gives the exit code, and "not found" must not hide a worse one.
    failures.sort_by_key(|failure| !failure.is::<Negative>());
    let Some(last) = failures.pop() else { return printed };
    for failure in &failures {
        exit::report(failure);
    }
    Err(last)
}

pub async fn index(
    cluster: &Cluster,
    read: &Read,
    index: &str,
    values: &[String],
    limit: u32,
) -> Result<()> {
    let printer = Printer::new(cluster, read)?;
    let fetch = async |query| {
        let query = read.printing.project(query).limit(limit);
        cluster.client.get_by_index(&query, index, values).await
    };
    let (list, place) = read.selection.call(cluster, &read.resource, fetch).await?;
    print_list(&printer, vec![Answer::of_list(&read.resource, list, limit, place)], false).await
}

async fn print_list(printer: &Printer<'_>, answers: Vec<Answer>, is_mixed: bool) -> Result<()> {
    if printer.has_tables() && answers.iter().all(|answer| answer.section.objects.is_empty()) {
        let place = answers.iter().map(|answer| answer.place.as_str()).max().unwrap_or_default();
        note(&format!("No resources found{place}."));
        return Ok(());
    }
    // Several answers have no one version.
    let version =
        if let [one] = &answers[..] { one.resource_version.clone() } else { String::new() };
    let mut sections: Vec<Section> = Vec::new();
    for Answer { section, .. } in answers {
        match sections.last_mut().filter(|last| last.resource == section.resource) {
            Some(last) => last.objects.extend(section.objects),
            None => sections.push(section),
        }
    }
    output::print(&printer.list(&sections, &version, is_mixed).await?)
}

struct Reader<'a> {
    cluster: &'a Cluster,
    read: &'a Read,
    order: &'a Order,
}

impl Reader<'_> {
    /// Finding a category takes a discovery, so a word is tried as a resource first.
    async fn resource_or_category(&self, target: &Target) -> Result<Vec<Answer>> {
        let word = &target.resource;
        let mut members = Vec::new();
        if word == "all" {
            members = apiserver::category(self.cluster, word).await;
        }
        if members.is_empty() {
            let error = match self.resource(word, target.name.as_deref()).await {
                Ok(answer) if target.name.is_some() && answer.section.objects.is_empty() => {
                    return Err(target.absent(&answer.place).into());
                }
                Ok(answer) => return Ok(vec![answer]),
                Err(error) => error,
            };
            if error.reason() == Some("NOT_SERVED") && !word.contains(['.', '/']) {
                members = apiserver::category(self.cluster, word).await;
            }
            if members.is_empty() {
                return Err(error.into());
            }
        }
        self.category(target, &members).await
    }

    /// Reads those of the `members` that informerd gives. It fails only if that is none.
    async fn category(&self, target: &Target, members: &[String]) -> Result<Vec<Answer>> {
        let results = stream::iter(members)
            .map(async |member| (member, self.resource(member, target.name.as_deref()).await));
        let mut results = results.buffered(CONCURRENT_READS);
        let mut answers = Vec::new();
        let mut left_out = LeftOut::default();
        while let Some((member, result)) = results.next().await {
            match result {
                Ok(answer) => answers.push(Answer { is_of_category: true, ..answer }),
                Err(error) => left_out.add(member, error)?,
            }
        }
        let Some(first) = answers.first() else {
            return left_out.into_first_error().map_or(Ok(answers), |error| Err(error.into()));
        };
        left_out.warn();
        if target.name.is_some() && answers.iter().all(|it| it.section.objects.is_empty()) {
            return Err(target.absent(&first.place).into());
        }
        Ok(answers)
    }

    async fn resource(&self, resource: &str, name: Option<&str>) -> Result<Answer, Error> {
        let Self { cluster, read, order } = self;
        let Read { selection, printing, .. } = read;
        let client = &cluster.client;
        let prepare = |query: Query| printing.project(query).limit(order.limit);
        if let Some(name) = name {
            let fetch = async |query| client.get(&prepare(query), name).await;
            let (found, place) = selection.call(cluster, resource, fetch).await?;
            Ok(Answer::new(resource, Vec::from_iter(found.object), found.state, place))
        } else if order.is_sorted() {
            let key = order.sort_by.clone().unwrap_or_default();
            let options = PageOptions::new().sort_by(key).reverse(order.reverse);
            let fetch = async |query| client.page(&prepare(query), &options).await;
            let (page, place) = selection.call(cluster, resource, fetch).await?;
            Ok(Answer::new(resource, page.objects, page.state, place))
        } else {
            let fetch = async |query| client.list(&prepare(query)).await;
            let (list, place) = selection.call(cluster, resource, fetch).await?;
            Ok(Answer::of_list(resource, list, order.limit, place))
        }
    }
}
