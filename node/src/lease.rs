//! A node's session with the registry: reports go up, updates come down.

use std::{sync::Arc, time::Duration};

use futures_util::{StreamExt, stream};
use streamgrid_proto::peer::Update;
use streamgrid_registry::LEASE;
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};
use tonic::{Code, Status, Streaming};

use crate::{
    StartError,
    host::{Host, UpdateError},
};

/// The longest that a node goes without a report.
const HEARTBEAT: Duration = Duration::from_secs(1);

const FIRST_RETRY: Duration = Duration::from_millis(50);
const LAST_RETRY: Duration = Duration::from_secs(1);

/// Opens the node's first session.
pub(crate) async fn join(host: &Arc<Host>) -> Result<Streaming<Update>, StartError> {
    // An earlier start of this node that died in silence keeps the name until its lease ends.
    let name_is_free_by = Instant::now() + LEASE + HEARTBEAT;
    let is_final = |status: &Status| match status.code() {
        Code::AlreadyExists => Instant::now() > name_is_free_by,
        Code::InvalidArgument | Code::Unimplemented | Code::DataLoss => true,
        Code::Unauthenticated | Code::PermissionDenied => true,
        _ => false,
    };
    attach(host, is_final).await.map_err(|status| match status.code() {
        Code::DataLoss => StartError::Log(status.message().into()),
        Code::Unimplemented => StartError::Refused("that address is not a registry's".into()),
        _ => StartError::Refused(status.message().into()),
    })
}

/// Applies updates, and opens a new session whenever one breaks, until the node leaves or is `ousted`.
pub(crate) async fn keep(
    host: Arc<Host>,
    mut updates: Streaming<Update>,
    ousted: watch::Sender<Option<String>>,
) {
    loop {
        let status = loop {
            if let Err(status) = apply_next(&host, &mut updates).await {
                break status;
            }
        };
        drop(updates);
        host.registries.detached();
        if host.outbox.detach() {
            return;
        }
        tracing::warn!("lost the registry; established flows carry on: {}", status.message());
        // Nobody would read the rows that it went on to acknowledge, nor tell it of revocations.
        let is_shut_out = |status: &Status| {
            [Code::FailedPrecondition, Code::Unauthenticated].contains(&status.code())
        };
        let session =
            match attach(&host, |status| is_shut_out(status) || host.outbox.is_leaving()).await {
                Ok(session) => session,
                Err(status) => {
                    match status.code() {
                        // It may be back with another token, for the same rows.
                        Code::Unauthenticated => host.close(),
                        Code::FailedPrecondition => host.stop(),
                        _ => return,
                    }
                    ousted.send_replace(Some(status.message().into()));
                    return;
                }
            };
        tracing::info!(address = host.registries.address(), "attached to the registry again");
        updates = session;
    }
}

/// Tries whichever registry leads, until it answers or an error `is_final`.
async fn attach(
    host: &Arc<Host>,
    is_final: impl Fn(&Status) -> bool,
) -> Result<Streaming<Update>, Status> {
    let (mut pause, mut last) = (FIRST_RETRY, String::new());
    loop {
        let leader = host.registries.find_leader().await;
        let is_found = leader.is_ok();
        let attempt = async {
            leader?;
            let session = timeout(LEASE, attend(host)).await;
            session.unwrap_or_else(|_| Err(host.registries.unreachable("no answer")))
        };
        match attempt.await {
            Err(status) if !is_final(&status) => {
                if last != status.message() {
                    last = status.message().to_owned();
                    tracing::warn!("{last}; trying again");
                }
            }
            outcome => return outcome,
        }
        // A search takes its own time.
        if is_found {
            sleep(pause).await;
            pause = LAST_RETRY.min(pause * 2);
        }
    }
}

async fn attend(host: &Arc<Host>) -> Result<Streaming<Update>, Status> {
    let (session, first) = host.first_report();
    let later = stream::unfold(host.clone(), move |host| async move {
        _ = timeout(HEARTBEAT, host.outbox.changed(session)).await;
        Some((host.next_report(session)?, host))
    });
    let response = host.registries.client().attend(stream::iter([first]).chain(later)).await;
    let mut updates = response.map_err(|status| host.registries.explain(status))?.into_inner();
    apply_next(host, &mut updates).await?;
    host.outbox.attach();
    host.registries.attached();
    Ok(updates)
}

async fn apply_next(host: &Arc<Host>, updates: &mut Streaming<Update>) -> Result<(), Status> {
    let update = updates.message().await.map_err(|status| host.registries.explain(status))?;
    let update = update.ok_or_else(|| host.registries.unreachable("it has ended the session"))?;
    host.apply(update).await.map_err(|error| match error {
        UpdateError::Malformed(error) => host.registries.unreachable(&error.to_string()),
        UpdateError::Log(error) => Status::data_loss(error.to_string()),
    })
}
