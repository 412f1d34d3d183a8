//! The republisher role: serves a selection onward.
