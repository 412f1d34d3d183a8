//! Which messages have been stored, so that one that is sent again is not stored twice.

use std::collections::VecDeque;

use uuid::Uuid;

use crate::Map;

/// How many clients of one producer are remembered.
const CLIENTS: usize = 256;

/// For how many of a client's messages the refused rows are remembered.
const MESSAGES: usize = 32;

/// Says that a client's message is in the log. It is written in one record with the rows.
#[derive(Clone, Debug)]
pub struct Receipt {
    /// Whose rows they are.
    pub producer: Uuid,
    /// Who sent them.
    pub client: Uuid,
    /// Grows with each of the client's messages.
    pub number: u64,
    /// What the owner needs to answer a retry as it answered the first time. Usually empty.
    pub refused: Vec<u8>,
}

#[derive(Debug, Default)]
struct Client {
    last: u64,
    refused: VecDeque<(u64, Vec<u8>)>,
}

/// For each producer, its clients, with the one that was heard from last at the end.
#[derive(Debug, Default)]
pub(crate) struct Receipts(Map<Uuid, Map<Uuid, Client>>);

impl Receipts {
    pub(crate) fn add(&mut self, Receipt { producer, client, number, refused }: Receipt) {
        let clients = self.0.entry(producer).or_default();
        let entry = clients.entry(client);
        let index = entry.index();
        let known = entry.or_default();
        if number > known.last {
            known.last = number;
            known.refused.extend((!refused.is_empty()).then_some((number, refused)));
            known.refused.retain(|&(earlier, _)| number - earlier < MESSAGES as u64);
        }
        clients.move_index(index, clients.len() - 1);
        if clients.len() > CLIENTS {
            clients.shift_remove_index(0);
        }
    }

    /// The `refused` of this message's receipt, if it has been stored.
    pub(super) fn find(&self, producer: Uuid, client: Uuid, number: u64) -> Option<&[u8]> {
        let known = self.0.get(&producer)?.get(&client).filter(|known| number <= known.last)?;
        let refused = known.refused.iter().find(|(stored, _)| *stored == number);
        Some(refused.map_or(&[], |(_, refused)| refused))
    }

    /// Receipts from which [`Self::add`] would build the same again.
    pub(super) fn iter(&self) -> impl Iterator<Item = Receipt> {
        self.0.iter().flat_map(|(&producer, clients)| {
            clients.iter().flat_map(move |(&client, known)| {
                let messages = known.refused.iter().cloned().chain([(known.last, Vec::new())]);
                messages.map(move |(number, refused)| Receipt { producer, client, number, refused })
            })
        })
    }

    pub(super) fn retain(&mut self, keep: impl Fn(Uuid) -> bool) {
        self.0.retain(|&producer, _| keep(producer));
    }
}
