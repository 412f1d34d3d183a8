//! A node behind a relay that counts what it sends to other nodes, framing included.

use std::{
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use anyhow::Result;
use parking_lot::Mutex;
use tokio::{
    io::{self, AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    task::JoinSet,
};

use crate::process::Server;

type Counts = Arc<Mutex<Vec<Arc<AtomicU64>>>>;

/// Clients dial the server's own address, and are not counted.
pub(crate) struct Metered {
    pub(crate) server: Server,
    counts: Counts,
    _relay: JoinSet<io::Result<()>>,
}

impl Metered {
    pub(crate) async fn start(binary: &Path, args: &[&str]) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let address = listener.local_addr()?.to_string();
        let server = Server::streamgrid(binary, &[args, &["--advertise", &address]].concat())?;
        let (counts, mut task) = (Counts::default(), JoinSet::new());
        task.spawn(relay(listener, server.address.clone(), counts.clone()));
        Ok(Self { server, counts, _relay: task })
    }

    /// The bytes so far on each connection that there has been, oldest first.
    pub(crate) fn sent(&self) -> Vec<u64> {
        self.counts.lock().iter().map(|count| count.load(Relaxed)).collect()
    }
}

async fn relay(listener: TcpListener, node: String, counts: Counts) -> io::Result<()> {
    let mut connections = JoinSet::new();
    loop {
        let (mut near, mut far) = (listener.accept().await?.0, TcpStream::connect(&node).await?);
        [&near, &far].into_iter().try_for_each(|it| it.set_nodelay(true))?;
        let sent = Arc::new(AtomicU64::new(0));
        counts.lock().push(sent.clone());
        connections.spawn(async move {
            let ((mut asked, mut told), (mut answers, mut questions)) = (near.split(), far.split());
            let counted = async {
                let mut buffer = vec![0; 1 << 16];
                while let length @ 1.. = answers.read(&mut buffer).await? {
                    sent.fetch_add(length as u64, Relaxed);
                    told.write_all(&buffer[..length]).await?;
                }
                Ok(())
            };
            tokio::try_join!(counted, io::copy(&mut asked, &mut questions)).map(drop)
        });
    }
}
