//! The servers of a run, and the passing of time.

use std::{
    cell::{Cell, RefCell},
    fs,
    path::{Path, PathBuf},
    rc::Rc,
};

use streamgrid_node::{NodeConfig, RegistryConfig, Server, StartError};
use tempfile::TempDir;
use tokio::sync::Notify;

use crate::{
    disks::{Disks, list},
    history::History,
    network::{Network, address},
    process::{self, APPS, Machine, Millis, Process, REGISTRY, STEP, name, now},
};

/// How often all logs are looked at. A producers' log is also looked at whenever rows may have come.
const SCAN: Millis = 500;

#[derive(Default)]
struct Signals {
    terminate: Notify,
    exited: Cell<bool>,
}

#[derive(Default)]
pub(crate) struct Slot {
    process: Option<(Process, Rc<Signals>)>,
    pub(crate) frozen: bool,
    /// It has stored rows in the last step.
    pub(crate) has_stored: bool,
}

pub(crate) struct Grid {
    /// By machine.
    pub(crate) slots: Vec<Slot>,
    pub(crate) network: Network,
    pub(crate) disks: Disks,
    pub(crate) history: Rc<RefCell<History>>,
    root: TempDir,
    /// Whether `disks` follows the logs, all of whose rows must then have ids.
    scans: bool,
}

impl Grid {
    pub(crate) fn new(machines: usize, network: Network, history: Rc<RefCell<History>>) -> Self {
        // In memory if possible, since servers wait for their disks.
        let root = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
        let slots = (0..machines).map(|_| Slot::default()).collect();
        Self { slots, network, disks: Disks::default(), history, root, scans: true }
    }

    pub(crate) fn without_scans(self) -> Self {
        Self { scans: false, ..self }
    }

    pub(crate) fn start_apps(&mut self, main: impl Future<Output = ()> + 'static) {
        self.slots[APPS].process = Some((Process::start(APPS, 0, main), Rc::default()));
    }

    /// Starts a machine's server, with a clock that is ahead by `skew`.
    pub(crate) fn start(&mut self, machine: Machine, skew: Millis) {
        let signals = Rc::<Signals>::default();
        let main = serve(machine, self.data(machine), signals.clone(), self.history.clone());
        self.slots[machine].process = Some((Process::start(machine, skew, main), signals));
    }

    pub(crate) fn is_running(&self, machine: Machine) -> bool {
        self.slots[machine].process.is_some()
    }

    pub(crate) fn kill(&mut self, machine: Machine) {
        self.slots[machine].process = None;
    }

    pub(crate) fn terminate(&self, machine: Machine) {
        self.slots[machine].process.iter().for_each(|(_, signals)| signals.terminate.notify_one());
    }

    /// Copies a node's directory, whether or not it is running.
    pub(crate) fn back_up(&self, node: Machine) {
        replace(&self.backup(node), Some(&self.data(node)));
    }

    pub(crate) fn has_backup(&self, node: Machine) -> bool {
        self.backup(node).exists()
    }

    /// Empties the directory of a node that is not running, or puts its last copy in its place.
    pub(crate) fn wipe(&mut self, node: Machine, restore: bool) {
        if self.scans {
            self.disks.scan(node, &self.data(node), true);
        }
        replace(&self.data(node), restore.then_some(&self.backup(node)));
        self.disks.replaced(node);
        self.history.borrow_mut().wipes.push((node, now()));
    }

    /// Lets a [`STEP`] pass.
    pub(crate) fn step(&mut self) {
        self.network.0.lock().deliver();
        process::set_time(now() + STEP);
        for machine in 0..self.slots.len() {
            let slot = &mut self.slots[machine];
            let mut heard = false;
            if let Some((process, signals)) = slot.process.as_ref().filter(|_| !slot.frozen) {
                process.take_turn();
                heard = std::mem::take(&mut self.network.0.lock().heard[APPS][machine]);
                if signals.exited.get() {
                    slot.process = None;
                }
            }
            let all = now().is_multiple_of(SCAN);
            let records = self.disks.lives.len();
            if self.scans && machine > REGISTRY && (heard || all) {
                self.disks.scan(machine, &self.data(machine), all);
            }
            self.slots[machine].has_stored = !all && self.disks.lives.len() > records;
        }
    }

    fn data(&self, machine: Machine) -> PathBuf {
        self.root.path().join(name(machine))
    }

    fn backup(&self, machine: Machine) -> PathBuf {
        self.data(machine).with_extension("backup")
    }
}

/// What `streamgrid registry` and `streamgrid node` do, under a supervisor.
async fn serve(
    machine: Machine,
    data: PathBuf,
    signals: Rc<Signals>,
    history: Rc<RefCell<History>>,
) {
    let (listen, registries) = (address(machine), vec![address(REGISTRY)]);
    let start = async {
        if machine == REGISTRY {
            return Server::registry(RegistryConfig {
                listen,
                data: Some(data),
                ..Default::default()
            })
            .await;
        }
        let (name, data) = (Some(name(machine)), Some(data));
        let config = NodeConfig { name, listen, data, ..NodeConfig::default() };
        loop {
            match Server::node(config.clone(), registries.clone()).await {
                // Its last reports were so late that its earlier start still has the name.
                Err(StartError::Refused(why)) if why.contains("already") => {
                    process::sleep(1000).await
                }
                started => return started,
            }
        }
    };
    tokio::select! {
        biased;
        () = signals.terminate.notified() => {}
        started = start => match started {
            Ok(server) => {
                history.borrow_mut().note(format_args!("{} is serving", name(machine)));
                tokio::select! {
                    biased;
                    () = signals.terminate.notified() => server.shutdown().await,
                    error = server.ousted() => history.borrow_mut().fail(error.to_string()),
                }
            }
            Err(error) => history.borrow_mut().fail(format!("{}: {error}", name(machine))),
        },
    }
    signals.exited.set(true);
}

fn replace(directory: &Path, with: Option<&Path>) {
    if directory.exists() {
        fs::remove_dir_all(directory).unwrap();
    }
    fs::create_dir(directory).unwrap();
    for path in with.into_iter().flat_map(list) {
        let copy = directory.join(path.file_name().unwrap());
        if path.is_dir() { replace(&copy, Some(&path)) } else { _ = fs::copy(path, copy).unwrap() }
    }
}
