//! What each caller of a shared service uses of its share.

use std::sync::Arc;

use prometheus_client::metrics::counter::ConstCounter;

use super::Page;
use crate::{
    queue::Report,
    quota::{Account, Share},
};

/// The callers that came first have series of their own. The rest are summed under `OTHERS`.
const MAX_NAMED: usize = 100;
const OTHERS: &str = "(others)";

impl Page {
    pub(super) fn callers(&mut self, accounts: &[Arc<Account>], queues: &[Report]) {
        let (named, others) = accounts.split_at(accounts.len().min(MAX_NAMED));
        for one in named.chunks(1) {
            self.caller(&one[0].username, one, queues);
        }
        if !others.is_empty() {
            self.caller(OTHERS, others, queues);
        }
    }

    fn caller(&mut self, name: &str, accounts: &[Arc<Account>], queues: &[Report]) {
        let sum =
            |value: &dyn Fn(&Account) -> f64| accounts.iter().map(|it| value(it)).sum::<f64>();
        let seconds = ConstCounter::new(sum(&|account| account.spent().as_secs_f64()));
        self.add(
            &vec![("caller", name.to_owned())],
            "caller_cpu_seconds",
            "Time spent for a caller",
            seconds,
        );
        for share in Share::ALL {
            let Some(key) = share.key() else { continue };
            let labels = vec![("caller", name.to_owned()), ("limit", key.to_owned())];
            let refusals = sum(&|account| account.refusals(share) as f64);
            self.counter(
                &labels,
                "caller_refusals",
                "Requests past a caller's share",
                refusals as u64,
            );
            let unit = if share == Share::Cpu { 1000.0 } else { 1.0 };
            if accounts.iter().all(|account| account.limit(share) != Share::UNLIMITED) {
                let limit = sum(&|account| account.limit(share) as f64 / unit);
                self.gauge(&labels, "caller_limit", "A caller's share", limit);
            }
            let usage = match share {
                Share::Cpu => continue,
                Share::Queues => sum(&|account| {
                    queues.iter().filter(|queue| queue.id.identity == account.username).count()
                        as f64
                }),
                _ => sum(&|account| account.held(share) as f64),
            };
            self.gauge(&labels, "caller_usage", "What a caller holds of its share", usage);
        }
    }
}
