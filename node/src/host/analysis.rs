//! `explain --analyze`: how this node is running the subscriptions to a query.

use std::sync::Arc;

use futures_util::future::join_all;
use streamgrid_access::{Caller, Need};
use streamgrid_consumer::{Analysis, Probe};
use streamgrid_engine::Finding;
use streamgrid_proto::v1;
use uuid::Uuid;

use super::{Delivery, Host, Role};

/// The most subscriptions in one answer.
const SHOWN: usize = 8;

impl Host {
    pub(crate) async fn analyze(&self, sql: &str, caller: &Caller) -> v1::AnalyzeResponse {
        let (is_of_query, is_admin) = (Probe::is_of(sql), caller.has(Need::Admin));
        let mut scans = Vec::new();
        for (&id, subscriber) in &self.state.lock().subscribers {
            if let Role::Consumer { description, delivery, .. } = &subscriber.role
                && delivery.probe.as_ref().is_some_and(&is_of_query)
                && (is_admin || description.owner == caller.name())
            {
                let health = delivery.health();
                scans.push(((health.opened, health.name), id, delivery.clone()));
            }
        }
        scans.sort_by(|x, y| x.0.cmp(&y.0));
        let subscriptions = scans.chunk_by(|x, y| Arc::ptr_eq(&x.2, &y.2));
        let analyses = subscriptions
            .clone()
            .take(SHOWN)
            .map(|scans| self.analysis(&scans[0].2, scans.iter().map(|&(_, id, _)| id).collect()));
        v1::AnalyzeResponse {
            analyses: join_all(Vec::from_iter(analyses)).await,
            subscriptions: subscriptions.count() as u32,
        }
    }

    async fn analysis(&self, delivery: &Delivery, scans: Vec<Uuid>) -> v1::Analysis {
        let Analysis { operators, mut findings } = match &delivery.probe {
            Some(probe) => probe.analyze().await,
            None => Analysis::default(),
        };
        for scan in scans {
            findings.extend(self.findings_of_scan(scan).await);
        }
        let finding =
            |Finding { technique, text }| v1::Finding { technique: technique.into(), text };
        let v1::ConsumerHealth { name, results, .. } = delivery.health();
        findings.extend(self.finding_of_partition(&name));
        v1::Analysis {
            name,
            operators: operators.lines().map(Into::into).collect(),
            findings: findings.into_iter().map(finding).collect(),
            results,
        }
    }

    /// What is known of the way by which a scan's rows come.
    async fn findings_of_scan(&self, scan: Uuid) -> Vec<Finding> {
        let handle = self.state.lock().subscribers.get(&scan).map(|it| it.handle.clone());
        let Some(handle) = handle else { return Vec::new() };
        let (mut findings, logs) =
            (handle.counters().await.unwrap_or_default().findings, self.state.lock().logs());
        findings.extend(logs.iter().flat_map(|log| log.lock().findings(scan)));
        let filters = Vec::from_iter(logs.iter().flat_map(|log| log.lock().filters(scan)));
        findings.extend(filters.iter().filter_map(|filter| filter.finding("at the source")));
        findings
    }
}
