//! Serves this node's copies of partitions to their owners.

use streamgrid_proto::peer::{
    AppendRequest, Entry, JoinRequest, ReadRequest, Tip, replica_service_server::ReplicaService,
};
use tonic::{Request, Response};

use super::{Answer, Service};

#[tonic::async_trait]
impl ReplicaService for Service {
    async fn join(&self, request: Request<JoinRequest>) -> Answer<Tip> {
        self.host.join_replica(request.get_ref()).map(Response::new)
    }

    async fn append(&self, request: Request<AppendRequest>) -> Answer<Tip> {
        self.host.append_to_replica(request.into_inner()).map(Response::new)
    }

    async fn read(&self, request: Request<ReadRequest>) -> Answer<Entry> {
        self.host.read_replica(request.get_ref()).map(Response::new)
    }
}
