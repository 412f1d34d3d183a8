use prost::Message;
use streamgrid_proto::store::{CatalogMarks, CatalogNode, CatalogRecord, catalog_record::Record};

use super::*;

fn export(records: &[(&[u8], Record)]) -> Vec<u8> {
    let mut exporter = Exporter::new();
    for (key, record) in records {
        exporter.add(key, &CatalogRecord { record: Some(record.clone()) }.encode_to_vec());
    }
    exporter.finish()
}

fn marks(revision: u64) -> (&'static [u8], Record) {
    (&[1], Record::Marks(CatalogMarks { revision, incarnation: 0 }))
}

fn node() -> (&'static [u8], Record) {
    (b"\x04n", Record::Node(CatalogNode { name: "n".into(), ..Default::default() }))
}

#[test]
fn no_change_to_an_export_goes_unseen() {
    let whole = export(&[marks(7), node()]);
    assert_eq!(Export::decode(&whole).unwrap().census().nodes, 1);
    for at in 0..whole.len() {
        assert!(Export::decode(&whole[..at]).is_err(), "cut at {at}");
        for bit in 0..8 {
            let mut bytes = whole.clone();
            bytes[at] ^= 1 << bit;
            assert!(Export::decode(&bytes).is_err(), "bit {bit} of byte {at}");
        }
    }
    assert!(matches!(Export::decode(&[&*whole, b"\n"].concat()), Err(ExportError::Checksum)));
    assert!(matches!(Export::decode(b"a,b\n1,2\n"), Err(ExportError::Foreign)));
    let later = Export::decode(b"streamgrid catalog, format 2\nanything");
    assert!(matches!(later, Err(ExportError::Format(2))));
}

#[test]
fn records_that_a_registry_could_not_start_from_are_refused() {
    let orphan = (&[6][..], Record::Producer(Default::default()));
    for records in [[node(), marks(7)], [marks(u64::MAX), node()], [marks(7), orphan]] {
        assert!(matches!(Export::decode(&export(&records)), Err(ExportError::Record(_))));
    }
}
