//! A merge with pretend links.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
};

use streamgrid_proto::peer;
use streamgrid_stream::*;

/// So few that sources often wait for the slowest producer.
const LAP_ROWS: usize = 3;

/// Everything goes through the wire format, so that is tested too.
pub(crate) struct Link {
    pub(crate) target: Target,
    pub(crate) reader: Option<Reader>,
    pub(crate) commands: VecDeque<peer::LinkRequest>,
    pub(crate) frames: VecDeque<Result<peer::Frame, LinkError>>,
}

pub(crate) struct Subscriber {
    pub(crate) scan: Arc<Scan>,
    pub(crate) merge: Merge,
    pub(crate) plans: VecDeque<PlanUpdate>,
    pub(crate) searches: VecDeque<Arc<Producer>>,
    pub(crate) links: BTreeMap<LinkId, Link>,
    /// The nodes that it cannot reach.
    pub(crate) cut: BTreeSet<String>,
    /// As the planner knows it.
    pub(crate) standing: Standing,
}

impl Subscriber {
    pub(crate) fn new(scan: Scan, start: Start, buffer: usize) -> Self {
        let scan = Arc::new(scan);
        Self {
            merge: Merge::new(scan.clone(), start).with_buffer(buffer).paced(),
            scan,
            plans: VecDeque::new(),
            searches: VecDeque::new(),
            links: BTreeMap::new(),
            cut: BTreeSet::new(),
            standing: Standing::default(),
        }
    }

    pub(crate) fn act(&mut self, find_log: impl Fn(&Target) -> Option<SharedLog>) {
        for action in self.merge.take_actions() {
            match action {
                Action::Connect(id, target) => {
                    let scan = Scan::decode(self.scan.encode(&target), self.scan.table.clone());
                    let reader = find_log(&target)
                        .map(|log| Reader::new(log, scan.unwrap().into()).with_lap(LAP_ROWS));
                    let mut link =
                        Link { target, reader, commands: VecDeque::new(), frames: VecDeque::new() };
                    if self.cut.contains(&link.target.node) {
                        link.fail(LinkError::Unreachable("cut".into()));
                    } else if link.reader.is_none() {
                        link.fail(LinkError::Refused("removed".into()));
                    }
                    self.links.insert(id, link);
                }
                Action::Send(id, commands) => {
                    _ = self
                        .links
                        .entry(id)
                        .and_modify(|link| link.commands.push_back(commands.into()))
                }
                Action::Disconnect(id) => _ = self.links.remove(&id),
                Action::FindHolders(producer) => self.searches.push_back(producer),
            }
        }
    }

    /// Hands the merge one frame of a link, and returns whether there was one.
    pub(crate) fn receive(&mut self, id: LinkId) -> bool {
        match self.links.get_mut(&id).and_then(|link| link.frames.pop_front()) {
            Some(Ok(frame)) => self
                .merge
                .handle_frame(id, Frame::decode(frame, &self.scan).expect("a sound frame")),
            Some(Err(error)) => self.merge.handle_link_error(id, &error),
            None => return false,
        }
        true
    }
}

impl Link {
    /// Lets the source take one command and make one frame, and returns whether it had work.
    pub(crate) fn serve(&mut self, scan: &Scan) -> bool {
        let Some(reader) = &mut self.reader else { return false };
        let request = self.commands.pop_front();
        let busy = request.is_some()
            || reader
                .poll_ready(&std::task::Context::from_waker(std::task::Waker::noop()))
                .is_ready();
        if let Some(request) = request {
            let commands = Commands::decode(request, &scan.table).expect("sound commands");
            reader.handle(commands).expect("a planned leg lies within its source's view");
        }
        match reader.read() {
            Ok(frame) => self.frames.extend(frame.map(|frame| Ok(frame.into()))),
            Err(error) => self.fail(error),
        }
        busy
    }

    pub(crate) fn fail(&mut self, error: LinkError) {
        self.reader = None;
        self.frames.push_back(Err(error));
    }
}
