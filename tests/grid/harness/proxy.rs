//! A TCP proxy in front of a node, which can lose what the node sends and break connections.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use tokio::{
    io::{self, AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::watch,
    task::JoinSet,
};

/// It ends with the runtime.
pub(crate) struct Proxy {
    pub(crate) address: String,
    muted: Arc<AtomicBool>,
    /// Every change breaks the connections.
    open: watch::Sender<bool>,
}

impl Proxy {
    pub(crate) async fn start(node: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let (open, mut changes) = watch::channel(true);
        let proxy = Self { address, muted: Arc::default(), open };
        let (node, muted) = (node.to_owned(), proxy.muted.clone());
        tokio::spawn(async move {
            let mut connections = JoinSet::new();
            loop {
                tokio::select! {
                    biased;
                    Ok(()) = changes.changed() => {
                        connections.shutdown().await;
                        muted.store(false, SeqCst);
                    }
                    Ok((client, _)) = listener.accept() => if *changes.borrow() {
                        connections.spawn(relay(client, node.clone(), muted.clone()));
                    }
                }
            }
        });
        proxy
    }

    /// Until the next cut, the node hears its clients and they do not hear it.
    pub(crate) fn mute(&self) {
        self.muted.store(true, SeqCst);
    }

    /// Breaks the connections, and takes new ones or not.
    pub(crate) fn cut(&self, then_open: bool) {
        self.open.send_replace(then_open);
    }
}

async fn relay(mut client: TcpStream, node: String, muted: Arc<AtomicBool>) -> io::Result<()> {
    let mut node = TcpStream::connect(node).await?;
    client.set_nodelay(true).and(node.set_nodelay(true))?;
    let ((mut from_client, mut to_client), (mut from_node, mut to_node)) =
        (client.split(), node.split());
    let answers = async {
        let mut buffer = vec![0; 1 << 16];
        while let length @ 1.. = from_node.read(&mut buffer).await? {
            if !muted.load(SeqCst) {
                to_client.write_all(&buffer[..length]).await?;
            }
        }
        Ok(())
    };
    tokio::select! {
        ended = io::copy(&mut from_client, &mut to_node) => ended.map(|_| ()),
        ended = answers => ended,
    }
}
