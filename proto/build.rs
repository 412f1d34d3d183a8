//! Compiles the `.proto` files with protox, so that a build needs no `protoc`.

use std::{env, error::Error, fs, path::PathBuf};

use prost::Message;

const FILES: &[&str] = &[
    "streamgrid/v1/admin.proto",
    "streamgrid/v1/publish.proto",
    "streamgrid/v1/subscribe.proto",
    "streamgrid/peer/v1/link.proto",
    "streamgrid/peer/v1/partition.proto",
    "streamgrid/peer/v1/registry.proto",
    "streamgrid/store/v1/catalog.proto",
    "streamgrid/store/v1/log.proto",
];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=streamgrid");
    let descriptors = protox::compile(FILES, ["."])?;
    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out.join("descriptors.bin"), descriptors.encode_to_vec())?;
    tonic_prost_build::configure()
        .bytes(".streamgrid.v1.Column")
        .bytes(".streamgrid.v1.Signal")
        .boxed(".streamgrid.v1.Value.kind.signal")
        .btree_map(".")
        .codec_path("crate::codec::Codec")
        .compile_fds(descriptors)?;
    Ok(())
}
