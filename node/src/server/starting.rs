//! Putting a server's services together behind one port.

use std::{path::Path, sync::Arc, time::Duration};

use streamgrid_proto::{
    CONNECTION_WINDOW, DESCRIPTORS, Dialer, MAX_FRAME_BYTES, MAX_PEER_BYTES, MAX_REQUEST_BYTES,
    STREAM_WINDOW,
    peer::{
        link_service_server::LinkServiceServer, registry_service_server::RegistryServiceServer,
        replica_service_server::ReplicaServiceServer,
    },
    v1::{
        admin_service_server::{AdminService, AdminServiceServer},
        publish_service_server::PublishServiceServer,
        subscribe_service_server::SubscribeServiceServer,
    },
};
use streamgrid_registry::Registry;
use tokio::{sync::watch, task::JoinSet};
use tokio_util::sync::CancellationToken;
use tonic::{server::NamedService, service::RoutesBuilder, transport};
use tonic_health::ServingStatus;

use super::{NodeConfig, Security, Server};
use crate::{
    StartError, address,
    data::{DataDir, Store},
    host::Host,
    http::{self, Guard, Vitals},
    lease,
    listener::Listener,
    peers::Peers,
    registries::Registries,
    service::Service,
};

/// A server that is being put together.
pub(super) struct Starting {
    pub(super) server: Server,
    pub(super) listener: Listener,
    routes: RoutesBuilder,
    http: axum::Router,
    pub(super) guard: Guard,
    pub(super) security: Security,
    registry: Option<Registry>,
}

impl Starting {
    pub(super) async fn listen(
        address: &str,
        data: Option<&Path>,
        security: Security,
    ) -> Result<Self, StartError> {
        let data = data.map(DataDir::open).transpose()?;
        let failed = |cause| StartError::Listen { address: address.to_owned(), cause };
        let listener = Listener::bind(address, security.tls.clone()).await.map_err(failed)?;
        let (health, health_service) = tonic_health::server::health_reporter();
        let reflection = || {
            tonic_reflection::server::Builder::configure()
                .register_encoded_file_descriptor_set(DESCRIPTORS)
                .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
        };
        let mut routes = RoutesBuilder::default();
        routes
            .add_service(health_service)
            .add_service(reflection().build_v1().expect("the descriptors were made by the build"))
            .add_service(
                reflection().build_v1alpha().expect("the descriptors were made by the build"),
            );
        let server = Server {
            address: listener.address,
            host: None,
            health,
            vitals: Arc::default(),
            // The empty name stands for the server as a whole.
            services: vec![""],
            stop: CancellationToken::new(),
            tasks: JoinSet::new(),
            ousted: watch::Sender::default(),
            unguarded: None,
            data,
        };
        let mut guard = Guard::default();
        guard.allow(address);
        Ok(Self {
            server,
            listener,
            routes,
            http: axum::Router::new(),
            guard,
            security,
            registry: None,
        })
    }

    pub(super) fn dialer(&self) -> Dialer {
        Dialer { tls: self.security.tls.clone(), token: self.security.token.clone() }
    }

    pub(super) fn add_registry(&mut self, registry: &Registry) {
        self.routes.add_service(
            RegistryServiceServer::new(registry.clone()).max_decoding_message_size(MAX_PEER_BYTES),
        );
        self.server.tasks.spawn(registry.clone().run(self.server.stop.clone().cancelled_owned()));
        self.registry = Some(registry.clone());
    }

    pub(super) fn add_admin<T: AdminService>(&mut self, admin: T) {
        self.routes.add_service(
            AdminServiceServer::new(admin).max_decoding_message_size(MAX_REQUEST_BYTES),
        );
        self.server.services.push(AdminServiceServer::<T>::NAME);
    }

    pub(super) fn add_node(
        &mut self,
        config: NodeConfig,
        registries: Registries,
    ) -> Result<(), StartError> {
        let address = address::advertised(config.advertise.clone(), self.server.address)?;
        config.allowed_hosts.iter().chain([&address]).for_each(|name| self.guard.allow(name));
        let store = self.server.data.as_ref().map(DataDir::store).transpose()?;
        let name = match (config.name.clone(), store.as_ref().and_then(Store::name)) {
            (Some(name), Some(owner)) if name != owner => {
                return Err(StartError::Owned(owner.into()));
            }
            (None, None) if store.as_ref().is_some_and(Store::is_damaged) => {
                return Err(StartError::Nameless);
            }
            (name, owner) => name.or(owner.map(Into::into)).unwrap_or_else(|| address.clone()),
        };
        let peers = Peers::new(self.dialer());
        let host = Arc::new(Host::new(name, address, registries, peers, store, &config));
        let service = Service { host: host.clone(), registry: self.registry.clone() };
        self.routes
            .add_service(
                PublishServiceServer::new(service.clone())
                    .max_decoding_message_size(MAX_REQUEST_BYTES),
            )
            .add_service(
                SubscribeServiceServer::new(service.clone())
                    .max_decoding_message_size(MAX_REQUEST_BYTES),
            )
            .add_service(
                LinkServiceServer::new(service.clone()).max_decoding_message_size(MAX_PEER_BYTES),
            )
            .add_service(
                ReplicaServiceServer::new(service.clone())
                    .max_decoding_message_size(MAX_PEER_BYTES),
            );
        self.server.services.extend([
            PublishServiceServer::<Service>::NAME,
            SubscribeServiceServer::<Service>::NAME,
        ]);
        self.server.host = Some(host);
        self.http = http::of_node(service.clone(), config.auto_create);
        self.add_admin(service);
        Ok(())
    }

    pub(super) async fn serve(self) -> Result<Server, StartError> {
        let Self { mut server, listener, routes, http, guard, security, registry } = self;
        security.check(server.address)?;
        let gate = server.open_gate(security, registry.as_ref()).await?;
        server.vitals = Arc::new(Vitals::new(server.host.clone(), registry));
        let routes = routes.routes().into_axum_router().merge(http);
        server.set_health(ServingStatus::NotServing).await;
        let router = transport::Server::builder()
            .accept_http1(true)
            .max_frame_size(MAX_FRAME_BYTES)
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .http2_keepalive_interval(Some(Duration::from_secs(10)))
            .http2_keepalive_timeout(Some(Duration::from_secs(60)))
            .http2_max_header_list_size((http::MAX_ID_BYTES + (16 << 10)) as u32)
            // A re-plan can drop many links that were only just opened.
            .http2_max_pending_accept_reset_streams(Some(1 << 14))
            .add_routes(http::finish(routes, guard, gate, server.vitals.clone()).into());
        let serving = listener.serve(router, Box::pin(server.stop.clone().cancelled_owned()));
        server.tasks.spawn(async {
            if let Err(error) = serving.await {
                tracing::error!(%error, "the server has failed");
            }
        });
        if let Some(host) = server.host.clone() {
            let session = lease::join(&host).await?;
            server.tasks.spawn(lease::keep(host.clone(), session, server.ousted.clone()));
            let stop = server.stop.clone();
            server
                .tasks
                .spawn(async move { _ = stop.run_until_cancelled(host.keep_house()).await });
        }
        server.set_health(ServingStatus::Serving).await;
        let (node, version) = (server.host.as_ref().map(|it| &it.name), env!("CARGO_PKG_VERSION"));
        tracing::info!(address = %server.address, node, version, "ready");
        Ok(server)
    }
}
