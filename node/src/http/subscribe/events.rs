//! From a subscription's messages to the text of server-sent events.
//!
//! Invariant: an event's id is a whole resume token for the place just after that event. A notice has
//! no id, so a broken connection may repeat one, but never loses it.

use std::{collections::HashSet, mem};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde_json::{Value, json};
use streamgrid_consumer::restate;
use streamgrid_model::Batch;
use streamgrid_proto::v1::{self, NoticeKind, subscribe_response::Response};
use tonic::Status;

use crate::http::{Error, json};

/// The longest id. It has to come back in a header.
pub(crate) const MAX_ID_BYTES: usize = 240 << 10;

/// The most text that is gathered before it is sent, but for one row or id.
const PIECE_BYTES: usize = 256 << 10;

/// The id after which nothing comes.
const END: &str = "end";

/// Stands for a token that is too long. With no id at all, a client would go on from an older place.
const TOO_LONG: &str = "too-long";

#[derive(Debug, PartialEq)]
pub(super) enum Id {
    /// Empty at the start.
    Token(Vec<u8>),
    End,
}

impl Id {
    pub(super) fn parse(id: &[u8]) -> Result<Self, Error> {
        match str::from_utf8(id) {
            Ok(END) => Ok(Self::End),
            Ok(TOO_LONG) => Err(Error::invalid(
                "this subscription reads too many producers to be resumed by an event's id; \
                 subscribe afresh, or use gRPC",
            )),
            _ => BASE64_URL_SAFE_NO_PAD
                .decode(id)
                .map(Self::Token)
                .map_err(|_| Error::invalid("the id to resume from is not that of an event")),
        }
    }
}

#[derive(Default)]
pub(super) struct Events {
    rows: Option<json::Rows>,
    /// Rows, the first that is not written, and the progress after them. As JSON, which repeats the
    /// columns' names, a message can be far longer than it came.
    unwritten: Option<(Batch, usize, Option<v1::Progress>)>,
    out: Vec<u8>,
    /// The text ends in the array of a `rows` event.
    in_rows: bool,
    token: Vec<u8>,
    /// The token has changed since the last id.
    moved: bool,
    id_bytes: usize,
    /// Something is missing for good.
    lost: bool,
    stalled: HashSet<String>,
}

impl Events {
    /// Takes the next message, once the last one is written.
    pub(super) fn push(&mut self, message: v1::SubscribeResponse) -> Result<(), Status> {
        match message.response {
            Some(Response::Subscribed(v1::Subscribed { columns, name, hints, .. })) => {
                let columns = self.rows.insert(json::Rows::new(&columns)?).columns();
                self.begin(
                    "subscribed",
                    &json!({"name": name, "columns": columns, "hints": hints}),
                );
                self.advance(message.progress);
                self.close_with_token();
            }
            Some(Response::Batch(batch)) => {
                self.unwritten = Some((batch.try_into()?, 0, message.progress));
                self.write_on();
            }
            Some(Response::Notice(notice)) => {
                self.add_notice(notice);
                self.advance(message.progress);
            }
            Some(Response::Rows(_)) | None => self.advance(message.progress),
        }
        Ok(())
    }

    /// Writes more rows of the last message, and returns whether it had any left.
    pub(super) fn write_on(&mut self) -> bool {
        let Some((batch, first, progress)) = self.unwritten.take() else { return false };
        for row in first..batch.len() {
            if self.is_full() {
                self.unwritten = Some((batch, row, progress));
                return true;
            }
            let has_rows = mem::replace(&mut self.in_rows, true);
            if !has_rows {
                self.out.extend(b"event: rows\ndata: [");
            }
            self.rows.iter().for_each(|rows| rows.write(&mut self.out, &batch, row, has_rows));
        }
        self.advance(progress);
        true
    }

    /// The limit or the lifetime is reached.
    pub(super) fn end(&mut self) {
        self.settle();
        self.begin("end", &json!({"complete": self.is_complete()}));
        self.close(Some(END));
    }

    pub(super) fn fail(&mut self, error: &Error) {
        self.settle();
        let retry = error.is_transient();
        self.begin(
            "failed",
            &json!({"code": error.code(), "message": error.message, "retry": retry}),
        );
        self.close((!retry).then_some(END));
    }

    /// The text so far. It ends within an event if a message is not yet written.
    pub(super) fn take(&mut self) -> Vec<u8> {
        if self.unwritten.is_none() {
            self.settle();
        }
        mem::take(&mut self.out)
    }

    pub(super) fn is_full(&self) -> bool {
        self.out.len() >= PIECE_BYTES
    }

    /// The length of the last token, as an id.
    pub(super) fn id_bytes(&self) -> usize {
        self.id_bytes
    }

    fn is_complete(&self) -> bool {
        !self.lost && self.stalled.is_empty()
    }

    fn advance(&mut self, progress: Option<v1::Progress>) {
        let v1::Progress { token, whole, .. } = progress.unwrap_or_default();
        if whole {
            self.token.clear();
        }
        self.moved |= !token.is_empty();
        self.token.extend(token);
    }

    fn add_notice(&mut self, notice: v1::Notice) {
        self.close_rows();
        let mut json = json::notice(&notice);
        match notice.kind() {
            NoticeKind::Stalled => _ = self.stalled.insert(notice.publisher),
            NoticeKind::Resumed => _ = self.stalled.remove(&notice.publisher),
            NoticeKind::Exact => {}
            _ => self.lost = true,
        }
        json["complete"] = self.is_complete().into();
        self.begin("notice", &json);
        self.close(None);
    }

    /// Brings the client's id up to date.
    fn settle(&mut self) {
        self.close_rows();
        if self.moved {
            self.begin("progress", &json!({}));
            self.close_with_token();
        }
    }

    fn close_rows(&mut self) {
        if mem::take(&mut self.in_rows) {
            self.out.extend(b"]\n");
            self.close_with_token();
        }
    }

    /// JSON has no line break, so nothing in it can pass for another field.
    fn begin(&mut self, event: &str, data: &Value) {
        self.out.extend(format!("event: {event}\ndata: {data}\n").bytes());
    }

    fn close_with_token(&mut self) {
        let id =
            BASE64_URL_SAFE_NO_PAD.encode(restate(&self.token).as_ref().unwrap_or(&self.token));
        (self.moved, self.id_bytes) = (false, id.len().min(MAX_ID_BYTES));
        self.close(Some(if id.len() > MAX_ID_BYTES { TOO_LONG } else { &id }));
    }

    fn close(&mut self, id: Option<&str>) {
        if let Some(id) = id {
            self.out.extend(format!("id: {id}\n").bytes());
        }
        self.out.push(b'\n');
    }
}

#[cfg(test)]
mod tests {
    use streamgrid_model::{BatchBuilder, DataType, Field};

    use super::*;

    fn push(events: &mut Events, response: Option<Response>, token: &[u8]) {
        let progress = Some(v1::Progress { token: token.into(), ..Default::default() });
        events.push(v1::SubscribeResponse { response, progress }).unwrap();
    }

    fn subscribed() -> Events {
        let (mut events, column) = (Events::default(), Field::new("t", DataType::Text));
        let first = v1::Subscribed { columns: vec![(&column).into()], ..Default::default() };
        push(&mut events, Some(Response::Subscribed(first)), b"sub");
        events.take();
        events
    }

    fn row(text: &str) -> Option<Response> {
        let mut batch = BatchBuilder::new([DataType::Text]);
        batch.push([streamgrid_model::Value::from(text)]).unwrap();
        Some(Response::Batch((&batch.finish()).into()))
    }

    #[test]
    fn an_id_covers_what_came_before_it_and_no_more() {
        let mut events = subscribed();
        push(&mut events, row("a"), b"one");
        push(&mut events, row("\r\nid: b"), b"two");
        let gap = v1::Notice { kind: NoticeKind::Gap.into(), ..Default::default() };
        push(&mut events, Some(Response::Notice(gap)), b"gap");
        events.end();
        let [rows, all] = ["subonetwo", "subonetwogap"].map(|it| BASE64_URL_SAFE_NO_PAD.encode(it));
        let expected = format!(
            r#"event: rows
data: [{{"t":"a"}},{{"t":"\r\nid: b"}}]
id: {rows}

event: notice
data: {{"kind":"gap","publisher":null,"message":"","complete":false}}

event: progress
data: {{}}
id: {all}

event: end
data: {{"complete":false}}
id: end

"#
        );
        assert_eq!(String::from_utf8(events.take()).unwrap(), expected);
    }

    #[test]
    fn a_token_that_could_not_come_back_is_refused_rather_than_skipped() {
        let mut events = subscribed();
        push(&mut events, None, &vec![0; MAX_ID_BYTES]);
        assert!(events.take().ends_with(b"id: too-long\n\n"));
        assert!(Id::parse(b"too-long").unwrap_err().message.contains("too many producers"));
    }
}
