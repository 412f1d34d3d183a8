//! The options at the end of a query.

use std::collections::HashSet;

use sqlparser::{keywords::Keyword::WITH, tokenizer::Token};

use super::Reader;
use crate::{
    plan::Relief,
    sql::{SqlError, create, names},
};

const ON_LOW_MEMORY: &str = "on_low_memory";

impl Reader {
    /// `WITH (on_low_memory = '…')`, if it is next.
    pub(super) fn options(&mut self) -> Result<Option<Relief>, SqlError> {
        let (mut relief, mut seen) = (None, HashSet::new());
        // Other systems have hints such as `WITH (NOLOCK)` here.
        if self.peek(3) != &Token::Eq || !self.eat(&[WITH]) {
            return Ok(None);
        }
        create::list(&mut self.source, |source| {
            let (option, value) = create::option(source, &mut seen)?;
            let name = names::folded(&option);
            if name != ON_LOW_MEMORY {
                let message = format!("a query has no option {}", names::shown(&name));
                let hint = names::suggestion(&name, "options", [ON_LOW_MEMORY].into_iter());
                return Err(SqlError::new(option.span, message).hint(hint));
            }
            relief = match value.value.to_lowercase().as_str() {
                "fail" => None,
                "shed" => Some(Relief::Shed),
                "shrink" => Some(Relief::Shrink),
                _ => {
                    let message = "invalid on_low_memory: expected 'fail', 'shed' or 'shrink'";
                    return Err(SqlError::new(value.span, message));
                }
            };
            Ok(())
        })?;
        Ok(relief)
    }
}
