//! Aggregate functions: their names, arguments and types.

use std::sync::Arc;

use super::{
    BOOLEAN, Binder, NUMBER, Typed,
    deferred::{Deferred, Kind, Operand, Written, title},
    sort_key, synopsis,
};
use crate::{
    DataType::{self, BigInt, Double, Timestamp},
    Expr, Field, Value,
    plan::{
        Aggregate::{self, *},
        SortKey, UserAggregate,
    },
    sql::{SqlError, fold},
};

/// A percentile here is the median, until its fraction has been read.
static BUILT_IN: [(&str, Aggregate); 21] = [
    ("count", Count),
    ("sum", Sum),
    ("avg", Avg),
    ("min", Min),
    ("max", Max),
    ("stddev", Stddev { sample: true }),
    ("stddev_samp", Stddev { sample: true }),
    ("stddev_pop", Stddev { sample: false }),
    ("variance", Variance { sample: true }),
    ("var_samp", Variance { sample: true }),
    ("var_pop", Variance { sample: false }),
    ("first", First),
    ("last", Last),
    ("median", Percentile(0.5)),
    ("percentile", Percentile(0.5)),
    ("percentile_cont", Percentile(0.5)),
    ("quantile_cont", Percentile(0.5)),
    ("percentile_disc", DiscretePercentile(0.5)),
    ("quantile_disc", DiscretePercentile(0.5)),
    ("delta", Delta),
    ("rate", Rate),
];

pub(super) fn names() -> impl Iterator<Item = &'static str> + Clone {
    BUILT_IN.iter().map(|&(name, _)| name).chain(synopsis::names())
}

impl Binder<'_> {
    pub(super) fn user_aggregate(&self, name: &str) -> Option<&Arc<UserAggregate>> {
        self.schema?.functions().aggregate_named(name)
    }

    pub(super) fn aggregate(&mut self, call: &Written<'_>) -> Result<(Field, Deferred), SqlError> {
        let built_in = BUILT_IN.iter().find(|(name, _)| *name == call.name);
        let function = built_in.map(|(_, function)| function.clone());
        let function = function.or_else(|| self.user_aggregate(&call.name).cloned().map(User));
        let is_ordered = matches!(function, Some(First | Last | Delta | Rate));
        if !is_ordered && !call.order.is_empty() {
            return Err(call.refuse("ORDER BY").hint("its result does not depend on the order"));
        }

        let mut arguments = self.arguments(&call.arguments)?;
        if let Some(Percentile(_) | DiscretePercentile(_)) = function
            && let [key] = call.within_group
            && call.name != "median"
        {
            if sort_key(key, 0).descending {
                return Err(call.refuse("DESC").hint("take the fraction from 1 instead"));
            }
            arguments.insert(0, self.expression(&key.expr)?);
        } else if !call.within_group.is_empty() {
            return Err(call.refuse("this WITHIN GROUP"));
        }
        let written = Vec::from_iter(arguments.iter().map(|it| self.operand(it.clone()).0.name));
        let (result, function) = match function {
            Some(mut function) => (check(call, &mut function, &mut arguments)?, function),
            None => synopsis::check(call, &mut arguments)?,
        };
        if call.distinct || matches!(function, Min | Max | DiscretePercentile(_)) {
            arguments.iter().try_for_each(Typed::check_ordered)?;
        }
        if call.distinct && (is_ordered || arguments.len() != 1) {
            return Err(call.refuse("DISTINCT"));
        }

        let mut arguments = Vec::from_iter(arguments.into_iter().map(|it| self.operand(it)));
        let mut order = self.order(call.order)?;
        if let (Rate, [_, time], []) = (&function, &arguments[..], &order[..]) {
            order.push((time.clone(), SortKey::ascending(0)));
        }
        let mut filter = None;
        if let Some(condition) = call.filter {
            let condition = self.expression(condition)?;
            let place = condition.place;
            let condition = Typed::boolean(condition.expect(BOOLEAN, "FILTER")?, place);
            for operand in arguments.iter_mut().chain(order.iter_mut().map(|(key, _)| key)) {
                self.guard(operand, &condition)?;
            }
            filter = Some(self.operand(condition));
        }

        let prefix = match (call.distinct, call.has_star, written.len()) {
            (true, ..) => "DISTINCT ",
            (.., 0) => "*",
            (_, true, _) => "*, ",
            _ => "",
        };
        let name = title(&call.name, prefix, written.iter().map(String::as_str));
        let kind = Kind::Aggregate { function, distinct: call.distinct, filter };
        Ok((Field::new(name, result), Deferred { kind, arguments, order }))
    }

    /// Keeps an argument from being computed, and so from failing, on rows that `FILTER` leaves out.
    fn guard(&mut self, (field, expr): &mut Operand, filter: &Typed) -> Result<(), SqlError> {
        if !matches!(expr, Expr::Column(_) | Expr::Literal(_)) {
            let branch = (self.copy(filter)?.expr, expr.clone());
            *expr = fold::case(vec![branch], Expr::Literal(Value::Null), field.data_type);
        }
        Ok(())
    }
}

/// Gives the type of the result, and leaves the arguments that the operator needs.
fn check(
    call: &Written<'_>,
    function: &mut Aggregate,
    arguments: &mut Vec<Typed>,
) -> Result<DataType, SqlError> {
    if let Percentile(fraction) | DiscretePercentile(fraction) = function
        && call.name != "median"
    {
        let [_, written] = &arguments[..] else { return Err(call.usage("value, fraction")) };
        *fraction = self::fraction(written)?;
        arguments.pop();
    }
    let name = call.shown();
    Ok(match (&*function, &mut arguments[..]) {
        (User(user), arguments) if arguments.len() == user.arguments.len() => {
            for (argument, &wanted) in arguments.iter_mut().zip(&user.arguments) {
                *argument = argument.clone().convert(wanted, &name)?;
            }
            user.result
        }
        (User(user), _) => {
            let types = Vec::from_iter(user.arguments.iter().map(DataType::to_string));
            return Err(call.usage(&types.join(", ")));
        }
        (Count, [] | [_]) => BigInt,
        (Min | Max | First | Last | DiscretePercentile(_), [x]) => {
            x.data_type.unwrap_or(DataType::Text)
        }
        (Sum | Delta, [x]) => number(x, &name)?,
        (Avg | Variance { .. } | Stddev { .. } | Percentile(_) | Rate, [x]) => {
            number(x, &name)?;
            Double
        }
        (Rate, [x, time]) => {
            number(x, &name)?;
            *time = time.clone().convert(Timestamp, &name)?;
            Double
        }
        _ => return Err(call.usage("value")),
    })
}

fn number(x: &mut Typed, user: &str) -> Result<DataType, SqlError> {
    x.clone().expect(NUMBER, user)?;
    Ok(*x.data_type.get_or_insert(BigInt))
}

pub(super) fn fraction(written: &Typed) -> Result<f64, SqlError> {
    synopsis::constant(written, "the fraction", 0.0..=1.0)
        .map_err(|error| error.hint("for the 95th percentile, write 0.95"))
}
