#![no_main]

use streamgrid_fuzz::{sow, sql};

libfuzzer_sys::fuzz_target!(init: sow("sql", sql::seeds()), |input: &[u8]| sql::run(input));
