//! Every RPC and route against every kind of caller.

use std::{collections::BTreeSet, fs, path::Path, time::Duration};

use axum::{body::Body, http::Request};
use prost::Message;
use prost_types::FileDescriptorSet;
use streamgrid_proto::{DESCRIPTORS, Dialer, Secret};
use tonic::Code;
use tower::ServiceExt;

use super::{CPU, SITE_A};
use crate::harness::{Authority, Server};

const ANYONE: &str = "none wrong revoked expired admin read write node metrics";
const ANY_TOKEN: &str = "admin read write node metrics";
const SELECT: &str = "SELECT * FROM cpu";

/// Who gets past each RPC's refusals, with the text of the request's first field.
const RPCS: &[(&str, &str, &str)] = &[
    ("grpc.health.v1.Health/Check", "", ANYONE),
    ("grpc.health.v1.Health/Watch", "", ANYONE),
    ("grpc.reflection.v1.ServerReflection/ServerReflectionInfo", "", ANY_TOKEN),
    ("grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo", "", ANY_TOKEN),
    ("streamgrid.peer.v1.LinkService/Link", "", "admin node"),
    ("streamgrid.peer.v1.RegistryService/Attend", "", "admin node"),
    ("streamgrid.peer.v1.RegistryService/FindHolders", "", "admin node"),
    ("streamgrid.peer.v1.RegistryService/FindProducers", "", "admin node"),
    (
        "streamgrid.peer.v1.RegistryService/Provide",
        "ALTER TABLE cpu ADD IF NOT EXISTS load DOUBLE",
        "admin node",
    ),
    ("streamgrid.peer.v1.RegistryService/Register", "", "admin node"),
    ("streamgrid.peer.v1.RegistryService/Retire", "", "admin node"),
    ("streamgrid.peer.v1.ReplicaService/Append", "", "admin node"),
    ("streamgrid.peer.v1.ReplicaService/Join", "", "admin node"),
    ("streamgrid.peer.v1.ReplicaService/Read", "", "admin node"),
    ("streamgrid.v1.AdminService/AddRepublisher", "", "admin"),
    ("streamgrid.v1.AdminService/CreateToken", "", "admin"),
    ("streamgrid.v1.AdminService/Execute", "SHOW TABLES", ANY_TOKEN),
    ("streamgrid.v1.AdminService/Execute", "SHOW STREAMS", ANY_TOKEN),
    ("streamgrid.v1.AdminService/Execute", "DESCRIBE cpu", "admin read write"),
    ("streamgrid.v1.AdminService/Execute", "CREATE TABLE cpu (n BIGINT)", "admin"),
    ("streamgrid.v1.AdminService/Execute", "ALTER TABLE cpu SET (lateness = '0 seconds')", "admin"),
    ("streamgrid.v1.AdminService/Execute", "DROP TABLE IF EXISTS other", "admin"),
    ("streamgrid.v1.AdminService/Execute", "CREATE STREAM cpu AS SELECT * FROM cpu", "admin"),
    ("streamgrid.v1.AdminService/Execute", "DROP STREAM IF EXISTS other", "admin"),
    ("streamgrid.v1.AdminService/Execute", "SHOW PARTITIONS", ANY_TOKEN),
    ("streamgrid.v1.AdminService/Execute", "SHOW REPUBLISHERS", "admin"),
    ("streamgrid.v1.AdminService/Execute", "DROP REPUBLISHER IF EXISTS other", "admin"),
    (
        "streamgrid.v1.AdminService/Execute",
        "CREATE REPUBLISHER r WITH (node = 'none') AS SELECT * FROM cpu",
        "admin",
    ),
    ("streamgrid.v1.AdminService/Explain", SELECT, "admin read"),
    ("streamgrid.v1.AdminService/ExportCatalog", "", "admin"),
    ("streamgrid.v1.AdminService/GetTable", "cpu", "admin read write"),
    ("streamgrid.v1.AdminService/GetTopology", "", "admin read"),
    ("streamgrid.v1.AdminService/ListTokens", "", "admin"),
    ("streamgrid.v1.AdminService/PreviewRepublisher", "", "admin"),
    ("streamgrid.v1.AdminService/RemoveProducers", "", "admin"),
    ("streamgrid.v1.AdminService/RemoveRepublisher", "", "admin"),
    ("streamgrid.v1.AdminService/RevokeToken", "", "admin"),
    ("streamgrid.v1.PublishService/Publish", "", "admin write"),
    ("streamgrid.v1.SubscribeService/Analyze", SELECT, "admin read"),
    ("streamgrid.v1.SubscribeService/Query", SELECT, "admin read"),
    ("streamgrid.v1.SubscribeService/Subscribe", SELECT, "admin read"),
];

/// The same for HTTP. Each is tried with GET and with POST.
const ROUTES: &[(&str, &str)] = &[
    ("/", "admin read"),
    ("/api/query", "admin read"),
    ("/api/subscribe", "admin read"),
    ("/api/v1/write", "admin write"),
    ("/api/v2/write", "admin write"),
    ("/console/api/apply", "admin"),
    ("/console/api/grid", "admin read"),
    ("/console/api/preview", "admin"),
    ("/console/main.js", "admin read"),
    ("/export", "admin read"),
    ("/healthz", ANYONE),
    ("/metrics", "admin metrics"),
    ("/ping", ANYONE),
    ("/readyz", ANYONE),
    ("/write", "admin write"),
    ("/unknown", "admin"),
    ("/console/api/unknown", "admin"),
    ("/streamgrid.v1.AdminService/Unknown", "admin"),
];

#[test]
fn no_rpc_or_route_is_left_out() {
    use tonic_reflection::pb::{v1, v1alpha};
    let others = [
        tonic_health::pb::FILE_DESCRIPTOR_SET,
        v1::FILE_DESCRIPTOR_SET,
        v1alpha::FILE_DESCRIPTOR_SET,
    ];
    let mut described = BTreeSet::new();
    for set in others.into_iter().chain([DESCRIPTORS]) {
        for file in FileDescriptorSet::decode(set).unwrap().file {
            for service in &file.service {
                let path = |method: &str| format!("{}.{}/{method}", file.package(), service.name());
                described.extend(service.method.iter().map(|method| path(method.name())));
            }
        }
    }
    assert_eq!(described, RPCS.iter().map(|(path, ..)| path.to_string()).collect());

    // A router cannot list its routes, but its source can.
    let (mut pending, mut routed) =
        (vec![Path::new(env!("CARGO_MANIFEST_DIR")).join("../node/src")], 0);
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
            continue;
        }
        for rest in fs::read_to_string(&path).unwrap().split(".route(").skip(1) {
            if let Some((route, _)) =
                rest.trim_start().strip_prefix('"').and_then(|it| it.split_once('"'))
            {
                assert!(
                    ROUTES.iter().any(|(known, _)| *known == route),
                    "{route} is not in the matrix"
                );
                routed += 1;
            }
        }
    }
    assert!(routed > 10, "only {routed} routes were found");
}

#[tokio::test(flavor = "multi_thread")]
async fn each_caller_gets_just_what_it_is_granted() {
    let authority = Authority::new();
    let registry = authority.start(&["registry", "--auth"]);
    let node = authority.join("n1", &authority.user(&registry.admin_token(), &registry), &[]);
    let up = authority.start(&["up", "--auth"]);

    for (servers, home) in [(&[&registry, &node][..], &registry), (&[&up], &up)] {
        let admin = authority.user(&home.admin_token(), home);
        admin.run(&["sql", CPU]);
        let token = |name, rights: &[&str]| (name, admin.token(name, rights).token);
        let callers = [
            ("none", String::new()),
            ("wrong", Secret::generate().expose().into()),
            token("revoked", &["--admin"]),
            token("expired", &["--admin", "--expires-in", "1ms"]),
            ("admin", admin.token.clone()),
            token("read", &["--read", SITE_A]),
            token("write", &["--write", SITE_A]),
            token("node", &["--node"]),
            token("metrics", &["--metrics"]),
        ];
        admin.run(&["token", "revoke", "revoked"]);
        for server in servers {
            for (name, token) in &callers {
                check(server, &authority, name, token, std::ptr::eq(*server, &registry)).await;
            }
        }
    }
}

async fn check(server: &Server, authority: &Authority, name: &str, token: &str, is_bare: bool) {
    let expected = |allowed: &str| match () {
        () if allowed.split(' ').any(|it| it == name) => None,
        () if ANY_TOKEN.contains(name) => Some(Code::PermissionDenied),
        () => Some(Code::Unauthenticated),
    };
    for is_certified in [true, false] {
        let tls = Some(authority.tls(is_certified.then_some(authority)));
        let dialer = Dialer { tls, token: Secret::new(token) };
        let channel = dialer.dial(&server.address, Duration::from_secs(60)).unwrap();
        let send = async |request: Request<Body>| {
            channel.clone().oneshot(request.map(tonic::body::Body::new)).await.unwrap()
        };
        let url =
            |path: &str| format!("http://{}/{}", server.address, path.trim_start_matches('/'));

        for &(path, text, allowed) in RPCS {
            let message = text.to_owned().encode_to_vec();
            let frame = [&[0], &(message.len() as u32).to_be_bytes()[..], &message].concat();
            let request = Request::post(url(path)).header("content-type", "application/grpc");
            let response = send(request.body(frame.into()).unwrap()).await;
            let code =
                response.headers().get("grpc-status").map(|it| Code::from_bytes(it.as_bytes()));
            let refusal =
                code.filter(|it| [Code::Unauthenticated, Code::PermissionDenied].contains(it));
            let is_between_servers = path.contains(".peer.");
            let allowed = if is_between_servers && !is_certified { "" } else { allowed };
            assert_eq!(
                refusal,
                expected(allowed),
                "{name} at {path} {text}, certified: {is_certified}"
            );
            // So that a misspelt path cannot pass for one that is open.
            let is_elsewhere = is_bare || path.contains("RegistryService");
            assert!(code != Some(Code::Unimplemented) || is_elsewhere, "{path} is not served");
        }
        for &(path, allowed) in ROUTES {
            for method in ["GET", "POST"] {
                let request = Request::builder().method(method).uri(url(path));
                let refusal =
                    match send(request.body(Body::empty()).unwrap()).await.status().as_u16() {
                        401 => Some(Code::Unauthenticated),
                        403 => Some(Code::PermissionDenied),
                        _ => None,
                    };
                assert_eq!(refusal, expected(allowed), "{name} at {method} {path}");
            }
        }
    }
}
