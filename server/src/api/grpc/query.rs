//! The service `informerd.v1.Query`.

use std::sync::Arc;

use informerd_proto::v1::{self as pb, query_server::Query};
use tokio_util::sync::CancellationToken;
use tonic::{Request, Response, Status};

use super::{
    encode,
    listing::Pages,
    request::{Common, limit, reader},
    stream::{self, Frames, Reply},
};
use crate::{
    model::{Error, Extractor, refuse_unwrapped},
    net::Source,
    read::{Count, LiveCount, Order, PageRequest, Snapshots},
    registry::Registry,
};

type Answer<T> = Result<Response<T>, Status>;

pub struct Service {
    pub registry: Arc<Registry>,
    pub snapshots: Arc<Snapshots>,
    pub stop: CancellationToken,
}

#[tonic::async_trait]
impl Query for Service {
    type WatchCountStream = Reply<pb::WatchCountResponse>;
    type PageStream = Reply<pb::PageResponse>;

    async fn count(&self, request: Request<pb::CountRequest>) -> Answer<pb::CountResponse> {
        let (reader, mut request) = reader(&self.registry, request);
        let query = Common::from(&mut request).parse_keys_only()?;
        Ok(Response::new(encode(reader.count(&query, &request.group_by).await?)))
    }

    async fn watch_count(
        &self,
        request: Request<pb::WatchCountRequest>,
    ) -> Answer<Self::WatchCountStream> {
        let (reader, mut request) = reader(&self.registry, request);
        let query = Common::from(&mut request).parse_keys_only()?;
        let live = reader.clone().watch_count(query, &request.group_by).await?;
        Ok(stream::reply(Reports(live), &reader, &self.stop))
    }

    async fn page(&self, request: Request<pb::PageRequest>) -> Answer<Self::PageStream> {
        let (reader, mut request) = reader(&self.registry, request);
        let (query, format) = Common::from(&mut request).parse()?;
        refuse_unwrapped("sort_by", &request.sort_by)?;
        let by = (!request.sort_by.is_empty()).then(|| Extractor::parse(&request.sort_by));
        let order =
            Order { by: by.transpose()?, reverse: request.reverse, limit: limit(request.limit) };
        let request =
            PageRequest { order, size: limit(request.page_size), token: request.page_token };
        let page = reader.page(&self.snapshots, &query, &request).await?;
        let pages = Pages::new(page.listing, format, move |reply, is_last| pb::PageResponse {
            objects: reply.objects,
            state: reply.state,
            total: page.total as u64,
            next_page_token: page.next_token.clone().filter(|_| is_last).unwrap_or_default(),
        });
        Ok(stream::reply(pages, &reader, &self.stop))
    }
}

fn encode(Count { total, groups, ungrouped, freshness }: Count) -> pb::CountResponse {
    let groups =
        groups.iter().map(|(value, count)| pb::Group { value: value.to_string(), count: *count });
    pb::CountResponse {
        total,
        groups: groups.collect(),
        ungrouped,
        state: Some(encode::state(&freshness)),
    }
}

/// The messages of a live count.
struct Reports(LiveCount);

impl Source for Reports {
    type Message = Frames;

    async fn next(&mut self) -> Result<Option<Frames>, Error> {
        let (count, complete) = self.0.next().await?;
        let pb::CountResponse { total, groups, ungrouped, state } = encode(count);
        Ok(Some(Frames::of(&pb::WatchCountResponse { total, groups, ungrouped, state, complete })))
    }

    fn release(&mut self) {
        self.0.release();
    }
}
