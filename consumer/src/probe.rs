//! Asking a running subscription what it is doing.

use std::{future::pending, sync::Arc, time::Duration};

use streamgrid_engine::{Finding, Program};
use tokio::{
    sync::{mpsc, oneshot},
    time::timeout,
};

use crate::token::fingerprint;

/// How long a subscription may take to answer. It works only while its application reads.
const PATIENCE: Duration = Duration::from_secs(2);

/// A subscription's operators, with their figures.
#[derive(Debug, Default)]
pub struct Analysis {
    /// A drawing.
    pub operators: String,
    /// What else there is to say.
    pub findings: Vec<Finding>,
}

pub(crate) type Question = oneshot::Sender<Analysis>;

/// The asking end.
#[derive(Clone, Debug)]
pub struct Probe {
    query: u32,
    program: Arc<Program>,
    questions: mpsc::Sender<Question>,
}

/// The subscription's end.
#[derive(Debug)]
pub(crate) struct Questions(mpsc::Receiver<Question>);

impl Probe {
    pub(crate) fn new(sql: &str, program: Arc<Program>) -> (Self, Questions) {
        let (questions, asked) = mpsc::channel(1);
        (Self { query: fingerprint(sql), program, questions }, Questions(asked))
    }

    /// Tells the probes of subscriptions to this text, however it is laid out.
    pub fn is_of(sql: &str) -> impl Fn(&Self) -> bool + use<> {
        let query = fingerprint(sql);
        move |probe| probe.query == query
    }

    /// Without figures, if it has no graph or does not answer.
    pub async fn analyze(&self) -> Analysis {
        let (question, answer) = oneshot::channel();
        let asked = timeout(PATIENCE, async {
            self.questions.send(question).await.ok()?;
            answer.await.ok()
        });
        let findings = match asked.await {
            Ok(Some(analysis)) => return analysis,
            Ok(None) => Vec::new(),
            Err(_) => {
                let text = "no figures: it is busy, or its application is not reading".into();
                vec![Finding { technique: "operators", text }]
            }
        };
        Analysis { operators: self.program.explain(), findings }
    }
}

impl Questions {
    pub(crate) fn take(&mut self) -> Option<Question> {
        self.0.try_recv().ok()
    }

    pub(crate) async fn next(&mut self) -> Question {
        match self.0.recv().await {
            Some(question) => question,
            None => pending().await,
        }
    }
}
