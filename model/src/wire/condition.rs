//! Conditions on the wire, in their normal form.

use streamgrid_proto::peer;

use super::Malformed;
use crate::{
    Channels, Condition, Table,
    condition::{Conjunction, Constraint, Domain, Point, ValueSet},
};

impl From<&Condition> for peer::Condition {
    fn from(condition: &Condition) -> Self {
        let boxes = condition.boxes().iter().map(|each| peer::Conjunction {
            constraints: each.constraints().iter().map(encode_constraint).collect(),
        });
        Self { boxes: boxes.collect() }
    }
}

impl Condition {
    /// Reads a condition on `table`. It equals the one that was encoded.
    pub fn decode(message: &peer::Condition, table: &Table) -> Result<Self, Malformed> {
        const TOO_LARGE: Malformed = Malformed("a condition is past the size limit");
        if message.boxes.len() > Self::MAX_BOXES {
            return Err(TOO_LARGE);
        }
        let boxes = message.boxes.iter().map(|each| {
            let constraints = each.constraints.iter().map(|each| decode_constraint(each, table));
            Conjunction::checked(constraints.collect::<Result<_, _>>()?)
                .ok_or(Malformed("a box has constraints that are out of order, empty or full"))
        });
        Self::checked(boxes.collect::<Result<_, _>>()?).ok_or(TOO_LARGE)
    }
}

impl From<&Channels> for peer::Channels {
    fn from(channels: &Channels) -> Self {
        Self {
            within: Some((&channels.within).into()),
            except: channels.except.iter().map(Into::into).collect(),
        }
    }
}

impl Channels {
    /// Reads channels of `table`. They equal those that were encoded.
    pub fn decode(message: &peer::Channels, table: &Table) -> Result<Self, Malformed> {
        let decode = |message| {
            let condition = Condition::decode(message, table)?;
            if !condition.columns().into_iter().all(|column| table.is_key(column)) {
                return Err(Malformed("channels depend on a column outside the key"));
            }
            Ok(condition)
        };
        Ok(Self {
            within: decode(message.within.as_ref().ok_or(Malformed("channels lack `within`"))?)?,
            except: message.except.iter().map(decode).collect::<Result<_, _>>()?,
        })
    }
}

fn encode_constraint(Constraint { column, values }: &Constraint) -> peer::Constraint {
    let mut message =
        peer::Constraint { column: *column as u32, null: values.has_null(), ..Default::default() };
    for cut in values.cuts() {
        match cut {
            Point::Ordinal(n) => message.ordinals.push(*n),
            Point::Text(text) => message.texts.push(text.to_string()),
        }
    }
    message
}

fn decode_constraint(message: &peer::Constraint, table: &Table) -> Result<Constraint, Malformed> {
    let column = message.column as usize;
    let domain = Domain::of(column, table)
        .ok_or(Malformed("a condition names a column that its table lacks"))?;
    let ordinals = message.ordinals.iter().copied().map(Point::Ordinal);
    let texts = message.texts.iter().map(|text| Point::Text(text.as_str().into()));
    let values = ValueSet::checked(domain, message.null, ordinals.chain(texts).collect())
        .ok_or(Malformed("a constraint's values are out of order, or do not suit its column"))?;
    Ok(Constraint { column, values })
}
