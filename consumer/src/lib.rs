//! The consumer role: runs a query for an application.
