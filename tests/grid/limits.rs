//! Requests at and past the stated limits, and malformed ones, as generated stubs send them.

use std::fmt::Debug;

use streamgrid_proto::v1::{
    admin_service_client::AdminServiceClient, publish_request::Request as Sent,
    publish_service_client::PublishServiceClient, subscribe_service_client::SubscribeServiceClient,
    *,
};
use tonic::{
    Code::{self, AlreadyExists, InvalidArgument, NotFound, OutOfRange},
    Status,
    transport::Channel,
};

use crate::harness::Server;

const MIB: usize = 1 << 20;
const MAX_ROWS: usize = 1 << 16;

/// A server with the table `t`. Its clients take messages of up to 4 MiB, as is the default.
struct Stubs {
    server: Server,
    channel: Channel,
}

impl Stubs {
    async fn start() -> Self {
        let server = Server::up();
        server.sql("CREATE TABLE t (k TEXT PRIMARY KEY, x BIGINT)");
        let endpoint = Channel::from_shared(format!("http://{}", server.address)).unwrap();
        Self { channel: endpoint.connect().await.unwrap(), server }
    }

    fn admin(&self) -> AdminServiceClient<Channel> {
        AdminServiceClient::new(self.channel.clone())
    }

    async fn execute(&self, sql: String) -> Result<(), Status> {
        self.admin().execute(ExecuteRequest { sql }).await.map(drop)
    }

    /// The last acknowledgement.
    async fn send(&self, messages: Vec<Option<Sent>>) -> Result<Ack, Status> {
        let requests = messages.into_iter().map(|request| PublishRequest { request, number: 0 });
        let mut client = PublishServiceClient::new(self.channel.clone());
        let mut responses = client.publish(tokio_stream::iter(requests)).await?.into_inner();
        let mut last = Ack::default();
        while let Some(PublishResponse { response }) = responses.message().await? {
            if let Some(publish_response::Response::Ack(ack)) = response {
                last = ack;
            }
        }
        Ok(last)
    }

    async fn publish(&self, open: OpenProducer, rows: Sent) -> Result<Ack, Status> {
        self.send(vec![Some(Sent::Open(open)), Some(rows)]).await
    }

    async fn open(&self, open: OpenProducer) -> Result<Ack, Status> {
        self.send(vec![Some(Sent::Open(open))]).await
    }

    async fn subscribe(&self, request: SubscribeRequest) -> Result<(), Status> {
        SubscribeServiceClient::new(self.channel.clone()).subscribe(request).await.map(drop)
    }

    async fn query(&self, sql: String) -> Result<(), Status> {
        let client = SubscribeServiceClient::new(self.channel.clone());
        let mut client = client.max_decoding_message_size(32 * MIB);
        let request = QueryRequest { sql, ..Default::default() };
        let mut responses = client.query(request).await?.into_inner();
        while responses.message().await?.is_some() {}
        Ok(())
    }

    /// Asserts that the server is none the worse.
    fn still_serves(self) {
        self.server.sql("CREATE TABLE afterwards (n BIGINT)");
        self.server.publish_all("afterwards", "agent", "TRUE", "n\n7\n");
        let answer = self.server.client(&["query", "SELECT n FROM afterwards"]).exits(0);
        assert_eq!(answer.stdout, "{\"n\":7}\n");
        assert!(!self.server.process.stderr().contains("panicked"));
    }
}

#[track_caller]
fn refused(outcome: Result<impl Debug, Status>, code: Code, cause: &str) {
    let status = outcome.unwrap_err();
    assert!(status.code() == code && status.message().contains(cause), "{status}");
    assert!(status.message().len() < 2000, "{status}");
}

/// A producer that sends only the key of this table.
fn keys_of(table: &str) -> OpenProducer {
    OpenProducer { table: table.into(), columns: vec!["k".into()], ..Default::default() }
}

/// One column, with the same text in every row.
fn column(rows: usize, text: &str) -> Column {
    Column {
        r#type: DataType::Text.into(),
        values: vec![0; rows].into(),
        dictionary: text.into(),
        dictionary_lengths: vec![text.len() as u32],
        ..Default::default()
    }
}

fn batch(rows: usize, text: &str) -> Sent {
    Sent::Batch(Batch { rows: rows as u32, columns: vec![column(rows, text)] })
}

fn plain(rows: usize, text: &str) -> Sent {
    let row = Row { values: vec![Value { kind: Some(value::Kind::Text(text.into())) }] };
    Sent::Rows(Rows { rows: vec![row; rows] })
}

/// `CREATE TABLE` with this many columns, the event time among them.
fn wide(name: &str, columns: usize) -> String {
    let more = String::from_iter((2..columns).map(|n| format!(", c{n} BOOLEAN")));
    format!("CREATE TABLE {name} (k TEXT PRIMARY KEY{more})")
}

#[tokio::test]
async fn messages_and_rows_have_limits() {
    let stubs = Stubs::start().await;
    let publish = |rows| stubs.publish(keys_of("t"), rows);
    for form in [batch, plain] {
        assert_eq!(publish(form(MAX_ROWS, "a")).await.unwrap().accepted, 1 << 16);
        refused(publish(form(MAX_ROWS + 1, "a")).await, OutOfRange, "65,536 rows");
    }
    assert_eq!(publish(batch(1, &"a".repeat(MIB))).await.unwrap().accepted, 1);
    for bytes in [MIB + 1, 16 * MIB - 100] {
        let ack = publish(batch(1, &"a".repeat(bytes))).await.unwrap();
        assert!(ack.accepted == 0 && ack.rejections[0].reason.contains("1 MiB"));
    }
    refused(publish(batch(1, &"a".repeat(16 * MIB))).await, OutOfRange, "16777216");
    stubs.still_serves();
}

#[tokio::test]
async fn a_short_message_cannot_stand_for_a_huge_one() {
    let stubs = Stubs::start().await;
    stubs.execute(wide("w", 1000)).await.unwrap();
    for form in [batch, plain] {
        refused(stubs.publish(keys_of("w"), form(8389, "")).await, OutOfRange, "64 MiB");
        refused(stubs.publish(keys_of("w"), form(8388, "a")).await, OutOfRange, "64 MiB");
    }
    assert_eq!(stubs.publish(keys_of("w"), batch(8388, "")).await.unwrap().accepted, 8388);

    let text = "a".repeat(MIB - 3 * 8);
    assert_eq!(stubs.publish(keys_of("t"), batch(64, &text)).await.unwrap().accepted, 64);
    refused(stubs.publish(keys_of("t"), batch(65, &text)).await, OutOfRange, "64 MiB");
    stubs.still_serves();
}

#[tokio::test]
async fn a_client_can_receive_any_acknowledgement() {
    let stubs = Stubs::start().await;
    let open = OpenProducer { view: format!("k = '{}'", "a".repeat(200)), ..keys_of("t") };
    let ack = stubs.publish(open, batch(MAX_ROWS, "b")).await.unwrap();
    assert!(ack.rejections.iter().map(|rejection| rejection.row).eq(0..1 << 16));
    assert!(ack.rejections[4095].reason.contains("outside the producer's view"));
    assert!(ack.rejections[MAX_ROWS - 1].reason.contains("no room"));
    stubs.still_serves();
}

#[tokio::test]
async fn a_row_of_a_result_has_a_limit() {
    let stubs = Stubs::start().await;
    stubs.publish(keys_of("t"), batch(1, &"a".repeat(MIB))).await.unwrap();
    let copies = |count| stubs.query(format!("SELECT {} FROM t", vec!["k"; count].join(", ")));
    copies(16).await.unwrap();
    refused(copies(17).await, OutOfRange, "16 MiB");
    refused(copies(1001).await, InvalidArgument, "1000");
    stubs.still_serves();
}

#[tokio::test]
async fn sql_has_the_same_limits_in_every_call() {
    let stubs = Stubs::start().await;
    let select = |condition: &str| format!("SELECT * FROM t WHERE {condition}");
    let listed = |count| format!("x IN ({})", vec!["1"; count].join(","));
    let nested = |depth: usize| format!("0 < x{}", " + x".repeat(depth - 1));
    let like = |length: usize| format!("k LIKE '%{}%'", "_".repeat(length));
    let long = |bytes| format!("k = '{}'", "a".repeat(bytes));
    for (under, past, limit) in [
        (long(MIB - 100), long(MIB), "1048576"),
        (listed(49_990), listed(50_000), "100000"),
        (nested(100), nested(101), "100 levels"),
        (like(100), like(101), "100 characters"),
    ] {
        stubs.query(select(&under)).await.unwrap();
        let (sql, name, node) = (select(&past), "r".into(), String::new());
        let republisher = AddRepublisherRequest { name, sql: sql.clone(), node };
        for outcome in [
            stubs.query(sql.clone()).await,
            stubs.subscribe(SubscribeRequest { sql: sql.clone(), ..Default::default() }).await,
            stubs.admin().explain(ExplainRequest { sql }).await.map(drop),
            stubs.admin().add_republisher(republisher).await.map(drop),
            stubs.open(OpenProducer { view: past, ..keys_of("t") }).await.map(drop),
        ] {
            refused(outcome, InvalidArgument, limit);
        }
    }
    refused(stubs.execute(wide("w", 1001)).await, InvalidArgument, "1000");
    stubs.execute(wide("w", 1000)).await.unwrap();
    refused(stubs.execute("ALTER TABLE w ADD y INT".into()).await, InvalidArgument, "1000");
    stubs.still_serves();
}

#[tokio::test]
async fn names_have_a_limit_and_no_refusal_repeats_a_long_text() {
    let stubs = Stubs::start().await;
    let (longest, too_long, huge) = ("n".repeat(255), "n".repeat(256), "é".repeat(MIB));
    stubs.execute(wide(&longest, 2)).await.unwrap();
    refused(stubs.execute(wide(&too_long, 2)).await, InvalidArgument, "255");
    let named = |name: &str| OpenProducer { name: name.into(), ..keys_of("t") };
    let view = format!("k <> '{}'", "a".repeat(100_000));
    stubs.publish(OpenProducer { view, ..named(&longest) }, batch(1, "b")).await.unwrap();
    refused(stubs.open(named(&longest)).await, AlreadyExists, "with the view");
    refused(stubs.open(named(&too_long)).await, InvalidArgument, "255");

    let (mut admin, name, sql) = (stubs.admin(), || huge.clone(), || "SELECT * FROM t".into());
    refused(stubs.open(keys_of(&huge)).await, NotFound, "no table");
    let columns = vec![name()];
    refused(stubs.open(OpenProducer { columns, ..keys_of("t") }).await, InvalidArgument, "column");
    refused(admin.get_table(GetTableRequest { name: name() }).await, NotFound, "no table");
    let add = |name, node| AddRepublisherRequest { name, sql: sql(), node };
    refused(admin.add_republisher(add(name(), String::new())).await, InvalidArgument, "255");
    refused(admin.add_republisher(add("r".into(), name())).await, NotFound, "no node");
    let remove = RemoveRepublisherRequest { name: name() };
    refused(admin.remove_republisher(remove).await, NotFound, "no republisher");
    use remove_producers_request::Producers::{Name, Node};
    for producers in [Name(name()), Node(name())].map(Some) {
        let remove = RemoveProducersRequest { producers };
        refused(admin.remove_producers(remove).await, NotFound, "there is no");
    }
    stubs.still_serves();
}

#[tokio::test]
async fn malformed_messages_are_refused() {
    let stubs = Stubs::start().await;
    let open = || Some(Sent::Open(keys_of("t")));
    refused(stubs.send(vec![]).await, InvalidArgument, "first message");
    refused(stubs.send(vec![Some(batch(1, "a"))]).await, InvalidArgument, "first message");
    refused(stubs.send(vec![open(), open()]).await, InvalidArgument, "after `open`");
    refused(stubs.send(vec![open(), None]).await, InvalidArgument, "after `open`");
    let types = vec![99];
    refused(stubs.open(OpenProducer { types, ..keys_of("t") }).await, InvalidArgument, "type");
    let good = || column(9, "a");
    for (columns, cause) in [
        (vec![], "1 columns, not 0"),
        (vec![good(), good()], "1 columns, not 2"),
        (vec![Column::default(); 40_000], "more columns than a table"),
        (vec![column(8, "a")], "one value per row"),
        (vec![Column { r#type: 99, ..good() }], "type"),
        (vec![Column { values: vec![1; 9].into(), ..good() }], "dictionary"),
        (vec![Column { dictionary_lengths: vec![u32::MAX], ..good() }], "dictionary"),
        (vec![Column { validity: vec![0].into(), ..good() }], "validity"),
    ] {
        let rows = Sent::Batch(Batch { rows: 9, columns });
        refused(stubs.publish(keys_of("t"), rows).await, InvalidArgument, cause);
    }
    let columns = vec![Column { signals: vec![Default::default(); 1_100_000], ..good() }];
    let rows = Sent::Batch(Batch { rows: 9, columns });
    refused(stubs.publish(keys_of("t"), rows).await, OutOfRange, "1,048,576 signals");

    let good = || SubscribeRequest { sql: "SELECT * FROM t".into(), ..Default::default() };
    for (request, cause) in [
        (SubscribeRequest::default(), "SELECT"),
        (SubscribeRequest { start: 99, ..good() }, "start"),
        (SubscribeRequest { encoding: -1, ..good() }, "encoding"),
        (SubscribeRequest { resume: b"SGRT\x01\xff\xff\xff\xff\x0f".into(), ..good() }, "token"),
    ] {
        refused(stubs.subscribe(request).await, InvalidArgument, cause);
    }
    for start_time in [i64::MIN, i64::MAX] {
        let start = Start::Time.into();
        stubs.subscribe(SubscribeRequest { start, start_time, ..good() }).await.unwrap();
    }
    refused(stubs.execute("\0".into()).await, InvalidArgument, "");
    let nobody = RemoveProducersRequest::default();
    refused(stubs.admin().remove_producers(nobody).await, InvalidArgument, "name a producer");
    stubs.still_serves();
}
