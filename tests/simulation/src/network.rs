//! A network that behaves as TCP does: a connection delivers in order, waits out a partition, or breaks.
//!
//! All that a process writes to a connection in one turn is one packet. Its delay depends on the seed,
//! the connection and the time, but not on its bytes, among which HTTP puts the real date.

mod socket;

use std::{
    collections::{BTreeMap, VecDeque},
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::Arc,
    task::Waker,
};

use parking_lot::Mutex;

use crate::process::{Machine, Millis, STEP, now};
pub(crate) use socket::address;

const MACHINES: usize = 8;

enum Packet {
    Open,
    Accept,
    Data(Vec<u8>),
    Close,
    Reset,
}

/// One end of a connection.
#[derive(Default)]
struct End {
    machine: Machine,
    /// What it has sent, and when each packet is due.
    sent: VecDeque<(Millis, Packet)>,
    /// The turn in which the last of those was sent.
    turn: Millis,
    received: VecDeque<u8>,
    waker: Option<Waker>,
    accepted: bool,
    /// Nothing more will come.
    closed: bool,
    reset: bool,
    /// Its process has a socket for it.
    held: bool,
}

/// A connection, and 0 for its client's end or 1 for its server's.
type EndId = (u64, usize);

#[derive(Default)]
struct Backlog {
    waiting: VecDeque<u64>,
    waker: Option<Waker>,
}

/// The way from one machine to another.
#[derive(Clone, Copy, Default)]
pub(crate) struct Path {
    /// How many faults block it.
    pub(crate) cuts: u32,
    /// The most that faults add to a packet's delay.
    pub(crate) delay: Millis,
}

#[derive(Default)]
pub(crate) struct Wires {
    seed: u64,
    /// The time up to which packets have been delivered.
    turn: Millis,
    connections: BTreeMap<u64, [End; 2]>,
    last_connection: u64,
    listeners: BTreeMap<Machine, Backlog>,
    pub(crate) paths: [[Path; MACHINES]; MACHINES],
    /// Whether data has come from one machine to another, since this was last cleared.
    pub(crate) heard: [[bool; MACHINES]; MACHINES],
}

#[derive(Clone)]
pub(crate) struct Network(pub(crate) Arc<Mutex<Wires>>);

impl Network {
    pub(crate) fn new(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(Wires { seed, ..Wires::default() })))
    }
}

impl Wires {
    /// Delivers the packets that are due, over the connections in a drawn order.
    pub(crate) fn deliver(&mut self) {
        self.turn = now();
        let ends = self.connections.keys().flat_map(|&id| [(id, 0), (id, 1)]);
        let mut due = Vec::from_iter(ends.filter(|&end| self.is_due(end)));
        due.sort_by_cached_key(|&end| self.draw(end));
        for (id, side) in due {
            while self.is_due((id, side))
                && let Some((_, packet)) = self.end((id, side)).sent.pop_front()
            {
                self.receive((id, 1 - side), packet);
            }
        }
        self.connections.retain(|_, ends| ends.iter().any(|end| end.held || !end.sent.is_empty()));
    }

    /// Breaks the connections between two machines, and loses what is on its way.
    pub(crate) fn reset(&mut self, a: Machine, b: Machine) {
        for ends in self.connections.values_mut() {
            if [[a, b], [b, a]].contains(&[ends[0].machine, ends[1].machine]) {
                for end in ends {
                    end.sent = [(0, Packet::Reset)].into();
                }
            }
        }
    }

    /// Loses what a machine has sent and is still on its way.
    pub(crate) fn lose_packets(&mut self, machine: Machine) {
        for end in self.connections.values_mut().flatten().filter(|end| end.machine == machine) {
            end.sent = [(0, Packet::Reset)].into();
        }
    }

    fn is_due(&self, (id, side): EndId) -> bool {
        let ends = &self.connections[&id];
        ends[side].sent.front().is_some_and(|&(due, _)| due <= self.turn)
            && self.paths[ends[side].machine][ends[1 - side].machine].cuts == 0
    }

    fn end(&mut self, (id, side): EndId) -> &mut End {
        &mut self.connections.get_mut(&id).unwrap()[side]
    }

    fn draw(&self, end: EndId) -> u64 {
        BuildHasherDefault::<DefaultHasher>::default().hash_one((self.seed, self.turn, end))
    }

    fn send(&mut self, (id, side): EndId, packet: Packet) {
        let (draw, turn) = (self.draw((id, side)), self.turn);
        let (from, to) = (self.end((id, side)).machine, self.end((id, 1 - side)).machine);
        let jitter = if draw % 4 == 0 { 4 * STEP } else { 0 };
        let due = turn + (draw >> 8) % (jitter + self.paths[from][to].delay + 1);
        let end = self.end((id, side));
        match (end.sent.back_mut(), packet) {
            (Some((_, Packet::Data(data))), Packet::Data(more)) if end.turn == turn => {
                data.extend(more);
            }
            (_, packet) => end.sent.push_back((due, packet)),
        }
        end.turn = turn;
    }

    fn receive(&mut self, to: EndId, packet: Packet) {
        let (machine, from) = (self.end(to).machine, self.end((to.0, 1 - to.1)).machine);
        match packet {
            Packet::Open => match self.listeners.get_mut(&machine) {
                Some(backlog) => {
                    backlog.waiting.push_back(to.0);
                    backlog.waker.take().into_iter().for_each(Waker::wake);
                    self.end(to).held = true;
                    self.send(to, Packet::Accept);
                }
                None => self.send(to, Packet::Reset),
            },
            Packet::Accept => self.end(to).accepted = true,
            Packet::Data(_) if self.end(to).reset => {}
            Packet::Data(data) => {
                self.heard[from][machine] = true;
                self.end(to).received.extend(data);
            }
            Packet::Close => self.end(to).closed = true,
            Packet::Reset => self.end(to).reset = true,
        }
        self.end(to).waker.take().into_iter().for_each(Waker::wake);
    }

    fn release(&mut self, end: EndId) {
        self.send(end, Packet::Close);
        self.end(end).held = false;
    }
}
