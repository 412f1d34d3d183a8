//! What each route asks of a token. Which tables and rows it then gets is for its handler to say.

use streamgrid_access::Need;

pub(super) const REVOKE: &str = "/streamgrid.v1.AdminService/RevokeToken";

/// `None` for the probes, which are open to all. What is not listed is for admins, so that a route which
/// is forgotten here is closed.
pub(super) fn need(path: &str) -> Option<Need> {
    let (first, rest) = path.get(1..).and_then(|it| it.split_once('/')).unwrap_or_default();
    Some(match (path, first, rest) {
        ("/healthz" | "/readyz" | "/ping", ..) | (_, "grpc.health.v1.Health", _) => return None,

        (
            _,
            "grpc.reflection.v1.ServerReflection" | "grpc.reflection.v1alpha.ServerReflection",
            _,
        )
        | (_, "streamgrid.v1.AdminService", "Execute" | "GetTable") => Need::Token,

        ("/" | "/export" | "/api/query" | "/api/subscribe" | "/console/api/grid", ..)
        | (_, "streamgrid.v1.SubscribeService", "Subscribe" | "Query" | "Analyze")
        | (_, "streamgrid.v1.AdminService", "Explain" | "GetTopology") => Need::Read,
        (_, "console", file) if !file.starts_with("api/") => Need::Read,

        ("/write" | "/api/v2/write" | "/api/v1/write", ..)
        | (_, "streamgrid.v1.PublishService", "Publish") => Need::Write,

        ("/metrics", ..) => Need::Metrics,

        (_, service, _) if service.starts_with("streamgrid.peer.") => Need::Node,
        _ => Need::Admin,
    })
}
