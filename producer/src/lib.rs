//! The producer role: admits agents' rows to the log.
