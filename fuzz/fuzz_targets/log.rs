#![no_main]

use streamgrid_fuzz::{log, sow};

libfuzzer_sys::fuzz_target!(init: sow("log", log::seeds()), |input: &[u8]| log::run(input));
