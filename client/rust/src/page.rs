//! A sorted list, whole or a page at a time.

use crate::{Client, Error, Object, Query, State, query::request};

/// The order of [`Client::page`], and which page to read. [`Query::limit`] caps all pages together.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct PageOptions {
    sort_by: String,
    reverse: bool,
    page_size: u32,
    page_token: String,
}

impl PageOptions {
    /// One page of everything, in the apiserver's order.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sort by a path, or by `cel(EXPRESSION)`. Numbers, quantities and times sort as what they are.
    pub fn sort_by(mut self, key: impl Into<String>) -> Self {
        self.sort_by = key.into();
        self
    }

    /// Turn the whole order round.
    pub fn reverse(mut self, enabled: bool) -> Self {
        self.reverse = enabled;
        self
    }

    /// At most this many objects in the page; 0 means all that are left.
    pub fn page_size(mut self, size: u32) -> Self {
        self.page_size = size;
        self
    }

    /// Go on from the page that had this token, with the same query and order. If its snapshot is
    /// gone, the error has the reason `PAGE_EXPIRED`: start again with no token.
    pub fn page_token(mut self, token: impl Into<String>) -> Self {
        self.page_token = token.into();
        self
    }
}

/// The answer to [`Client::page`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Page {
    /// The objects of this page, in order.
    pub objects: Vec<Object>,
    /// How many objects of the snapshot match, whatever the limit is.
    pub total: u64,
    /// For [`PageOptions::page_token`]. It is empty on the last page.
    pub next_page_token: String,
    /// How current the snapshot was.
    pub state: State,
}

impl Client {
    /// The matching objects in a chosen order: all of them, or one page. All pages are of one snapshot.
    pub async fn page(&self, query: &Query, options: &PageOptions) -> Result<Page, Error> {
        let PageOptions { sort_by, reverse, page_size, page_token } = options.clone();
        let limit = query.request.limit;
        let message =
            request!(query, PageRequest { limit, sort_by, reverse, page_size, page_token });
        let page = self.call(message, query.timeout, |request| async {
            let mut parts = self.query().page(request).await?.into_inner();
            let mut page = Page::default();
            while let Some(part) = parts.message().await? {
                page.objects.extend(part.objects.into_iter().map(Object::new));
                page.total = part.total;
                page.next_page_token = part.next_page_token;
                page.state = part.state.unwrap_or_default();
            }
            Ok(page)
        });
        let page = page.await.map_err(|error| error.or_too_old(self.address(), "pages"))?;
        self.check_state(query, &page.state)?;
        Ok(page)
    }
}
