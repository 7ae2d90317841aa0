//! Damaged, forged and future files. DSPACK_EVERY_BYTE=1 tries more changes, for some minutes.

use std::ops::Range;

use dspack::format::{FILE_BLOCK, Footer};
use dspack::{BufferRole, DataType, ErrorKind, OwnedValue, Pack};

use crate::common::*;
use crate::frozen::{Features, every_structure, frozen};
use crate::layout::buffers;
use crate::seal::reseal;
use crate::walk::walk;

/// It has every kind of section, type and encoding.
fn small_pack() -> Vec<u8> {
    std::fs::read(frozen("by-hand.dspack")).unwrap()
}

fn footer_of(bytes: &[u8]) -> Footer {
    Footer::from_bytes(&bytes[bytes.len() - 64..]).unwrap()
}

fn forged(mut bytes: Vec<u8>) -> dspack::Result<Pack> {
    reseal(&mut bytes);
    Pack::from_bytes(bytes)
}

fn fault_of(pack: dspack::Result<Pack>) -> String {
    pack.and_then(|pack| pack.verify()).unwrap_err().to_string()
}

/// Where the directory's record of a column starts.
fn record_of(bytes: &[u8], name: &str) -> usize {
    let lengths = |at: usize| bytes[at - 8..at - 4] == (name.len() as u32).to_le_bytes();
    let is_name = |&at: &usize| bytes[at..].starts_with(name.as_bytes()) && lengths(at);
    (footer_of(bytes).directory as usize..bytes.len()).find(is_name).unwrap() - 28
}

/// Where a buffer of the column at `path` starts.
fn buffer_of(bytes: &[u8], path: &str, role: BufferRole) -> usize {
    let pack = Pack::from_bytes(bytes.to_vec()).unwrap();
    let column = Some(pack.field(path).unwrap().number());
    buffers(bytes).into_iter().find(|it| (it.0, it.1) == (column, role)).unwrap().2.start
}

/// The first "bytes A to B" of a message.
fn named_range(message: &str) -> Option<Range<usize>> {
    let (start, rest) = message.split_once("bytes ")?.1.split_once(" to ")?;
    Some(start.parse().ok()?..rest.split_once(',')?.0.parse().ok()?)
}

#[test]
fn the_small_pack_has_everything() {
    let mut features = Features::default();
    features.add_pack(&small_pack()).unwrap();
    assert_eq!(every_structure().iter().find(|it| !features.0.contains(*it)), None);
}

#[test]
fn verify_finds_a_flipped_bit_in_any_byte_and_says_where() {
    let sound = small_pack();
    let Footer { heap_end, checksums, .. } = footer_of(&sound);
    for (at, bit) in (0..sound.len()).map(|at| (at, at % 8)) {
        let mut bytes = sound.clone();
        bytes[at] ^= 1 << bit;
        let fault = fault_of(Pack::from_bytes(bytes));
        let says = |phrase: &str| fault.contains(phrase);
        let is_located = match at {
            ..8 => says("not a dspack file"),
            8..12 => says("format version"),
            12..64 => says("its header"),
            _ if at < heap_end as usize && says("row ") => {
                says(&format!("at byte {}", at / 64 * 64))
            }
            _ if at < checksums as usize => says(&format!("bit {bit} of byte {at} had flipped")),
            _ => named_range(&fault).is_some_and(|range| range.contains(&at)),
        };
        assert!(is_located, "byte {at}: {fault}");
    }
}

#[test]
fn verify_names_what_a_flipped_bit_lies_in() {
    let (small, large) = (small_pack(), std::fs::read(frozen("blocks.dspack")).unwrap());
    let ids = buffer_of(&small, "id", BufferRole::Values);
    for (sound, at, says) in [
        (&small, ids, "in the `values` of column `id`"),
        (&small, ids + 20, "in padding"),
        (&small, 64, "row 0: slot 0 of column `audio`"),
        (&small, 127, "had flipped, in the heap"),
        (&small, footer_of(&small).checksums as usize - 1, "in the list of shared payloads"),
        (&large, FILE_BLOCK as usize / 2, "row 2: slot 2 of column `data`"),
        (&large, footer_of(&large).heap_end as usize - 1, "row 2: the payload at byte"),
    ] {
        let mut bytes = sound.clone();
        bytes[at] ^= 0x10;
        let fault = fault_of(Pack::from_bytes(bytes));
        assert!(fault.contains(says), "{fault}");
    }
}

#[test]
fn a_cut_or_longer_file_does_not_open() {
    let sound = small_pack();
    for len in 0..sound.len() {
        assert!(Pack::from_bytes(sound[..len].to_vec()).is_err());
    }
    let error = Pack::from_bytes([&sound[..], b"x"].concat()).unwrap_err();
    assert_eq!(
        error.to_string(),
        format!(
            "the pack ends at byte {}, but its header promises {}",
            sound.len() + 1,
            sound.len()
        )
    );
}

#[test]
fn no_change_breaks_a_reader_and_what_verifies_reads() {
    let is_thorough = std::env::var_os("DSPACK_EVERY_BYTE").is_some();
    let others = ["values", "numbers", "keys", "strings", "no-rows", "parts/a-00000", "parts/set"];
    let (mut verified, mut refused) = (0, 0);
    for name in ["by-hand"].iter().chain(others.iter().filter(|_| is_thorough)) {
        let sound = std::fs::read(frozen(&format!("{name}.dspack"))).unwrap();
        for at in 64..sound.len() - 64 {
            let masks = [1, 2, 4, 8, 0x10, 0x20, 0x40, 0x80, 0xff];
            // Long runs of zeros are padding, which nothing reads.
            let is_used = sound[at - 7..=at].iter().any(|&byte| byte != 0);
            let usual = if at % 4 == 0 { 1 } else { masks[at % 9] };
            let is_tried = |&mask: &u8| is_used && (is_thorough || mask == usual);
            for mask in masks.into_iter().filter(is_tried) {
                let mut bytes = sound.clone();
                bytes[at] ^= mask;
                let Ok(pack) = forged(bytes) else { continue };
                match std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| walk(&pack))) {
                    Ok(true) => verified += 1,
                    Ok(false) => refused += 1,
                    Err(_) => panic!("{name}: byte {at} ^ {mask}"),
                }
            }
        }
    }
    assert!(verified > 500 && refused > 500, "the changes reach the checks");
}

#[test]
fn verify_refuses_what_would_read_in_two_ways() {
    let sound = small_pack();
    let find = |bytes: &[u8]| sound.windows(bytes.len()).position(|it| it == bytes).unwrap();
    let of = |path, role| buffer_of(&sound, path, role);
    for (at, new, says) in [
        (of("flag", BufferRole::Validity), &[0b111][..], "though its field is absent"),
        (of("number", BufferRole::Values) + 8 * 2, &[1], "marked as an integer"),
        (of("time", BufferRole::Bounds) + 16 + 9, &[1], "does not fit its type"),
        (of("lists", BufferRole::Offsets) + 8 * 3, &[3], "ends where its data does not"),
        (find(b"rare"), b"half", "rare field that is out of place"),
        (find(b"\x07\x05shard"), b"\x07\x05other", "`part` is malformed"),
        (find(b"\x07\x06number"), b"\x07\x06shards", "holds a key twice"),
        (find(b"\xed\xb2\x80"), b"abc", "raw text"),
        // Its records would be copied into a pack with another heap.
        (record_of(&sound, "any") + 6, &[0], "tagged value is malformed"),
    ] {
        let mut bytes = sound.clone();
        bytes[at..at + new.len()].copy_from_slice(new);
        let fault = fault_of(forged(bytes));
        assert!(fault.contains(says), "{says}: {fault}");
    }
}

#[test]
fn text_that_was_checked_at_once_reads_the_same_and_damage_is_still_found() {
    let own = |row: usize| (row != 2).then(|| format!("ä{row}"));
    let row = |at| {
        let own = own(at).map_or(OwnedValue::Null, Into::into);
        object! { "own" => own, "repeated" => ["één", "twee"][at % 2] }
    };
    let written = write(&(0..1000).map(row).collect::<Vec<_>>());
    assert!(written.pack.field("repeated").unwrap().buffer(BufferRole::Codes).is_some());
    let [mut plain, mut coded] =
        ["own", "repeated"].map(|name| written.pack.column::<str>(name).unwrap());
    plain.check_text().and(coded.check_text()).unwrap();
    for at in 0..1000 {
        assert_eq!(plain.get(at).unwrap(), own(at).as_deref());
        assert_eq!(coded.get(at).unwrap(), Some(["één", "twee"][at % 2]));
    }

    let changed = |role, at: usize, byte| {
        let mut bytes = written.bytes();
        let start = buffer_of(&bytes, "own", role);
        bytes[start + at] = byte;
        forged(bytes).unwrap()
    };
    let stray_byte = changed(BufferRole::Values, 3, 0xff);
    let error = stray_byte.column::<str>("own").unwrap().check_text().unwrap_err().to_string();
    assert!(error.contains("slot 1 of column `own` is not UTF-8"), "{error}");

    let cut_letter = changed(BufferRole::Offsets, 4, 4);
    let mut column = cut_letter.column::<str>("own").unwrap();
    column.check_text().unwrap();
    assert!(column.get(0).is_err() && column.get(1).is_err());
}

#[test]
fn slots_that_cost_nothing_do_not_open() {
    let mut bytes = small_pack();
    let role_of_validity = record_of(&bytes, "nothing") + 28 + "nothing".len();
    bytes[role_of_validity] = 200;
    assert!(forged(bytes).unwrap_err().to_string().contains("lacks a buffer"));
}

/// Were the hidden offsets not checked, the row would have 2^60 values.
#[test]
fn lists_that_share_their_items_are_refused_at_once() {
    let hiders: [fn(OwnedValue) -> [OwnedValue; 3]; 3] = [
        |inner| [inner, OwnedValue::Null, list::<i32>([])],
        |inner| [object! { "a" => inner }, OwnedValue::Null, object! { "a" => list::<i32>([]) }],
        |inner| [object! { "a" => inner }, object! {}, object! { "a" => list::<i32>([]) }],
    ];
    for hide in hiders {
        let row = (0..60).fold(list([1, 2, 3]), |inner, _| list(hide(inner)));
        let mut bytes = write(&[row]).bytes();
        let [sound, shared] = [[0u32, 3, 3, 3], [0, 3, 0, 3]].map(|it| it.map(u32::to_le_bytes));
        let offsets = bytes.as_chunks_mut::<16>().0.iter_mut();
        let offsets: Vec<_> = offsets.filter(|it| it[..] == *sound.as_flattened()).collect();
        assert_eq!(offsets.len(), 60);
        offsets.into_iter().for_each(|it| it.copy_from_slice(shared.as_flattened()));
        let pack = forged(bytes).unwrap();
        assert!(!walk(&pack));
        let error = pack.row(0).unwrap().to_owned_value().unwrap_err();
        assert!(error.to_string().contains("points outside its data"), "{error}");
    }
}

#[test]
fn foreign_files_are_named_as_such() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.zip");
    for content in ["", "PK\x03\x04 and so on"] {
        std::fs::write(&path, content).unwrap();
        assert!(
            Pack::open(&path).unwrap_err().to_string().ends_with("a.zip` is not a dspack file")
        );
    }
    assert!(Pack::open(folder.path()).unwrap_err().to_string().ends_with("it is a folder"));
    let mut newer = small_pack();
    newer[8] = 2;
    assert!(Pack::from_bytes(newer).unwrap_err().to_string().contains("format version 2"));
}

#[test]
fn an_unknown_section_is_skipped_unless_required() {
    let with = |mut bytes: Vec<u8>, flags| {
        let footer = bytes.len() - 64;
        bytes.splice(footer..footer, [99, 0, flags, 0, 1, 0, 0, 0, 7]);
        forged(bytes)
    };
    assert!(walk(&with(small_pack(), 0).unwrap()));
    assert!(fault_of(with(small_pack(), 1)).contains("a section of kind 99"));

    // It may allow what is damage today, such as a column that is longer than its file.
    let mut bytes = small_pack();
    let length = record_of(&bytes, "lists") + 12;
    bytes[length + 4] = 1;
    assert!(fault_of(with(bytes.clone(), 0)).contains("longer than the file allows"));
    assert!(fault_of(with(bytes, 1)).contains("a section of kind 99"));
}

#[test]
fn an_unknown_type_encoding_or_codec_fails_its_column_alone() {
    let sound = small_pack();
    for (offset, says) in [(5, "type 77"), (6, "encoding 77"), (7, "codec 77")] {
        let mut bytes = sound.clone();
        bytes[record_of(&sound, "lists") + offset] = 77;
        reseal(&mut bytes);
        let pack = Pack::from_bytes(bytes.clone()).unwrap();
        assert_eq!(pack.field("lists").unwrap().data_type(), DataType::Unknown);
        let error = pack.row(0).unwrap().get("lists").unwrap_err();
        assert!(matches!(error.kind(), ErrorKind::Unsupported(what) if what.contains(says)));

        #[derive(serde::Deserialize)]
        struct Known<'a> {
            id: &'a str,
        }
        assert_eq!(pack.row(2).unwrap().deserialize::<Known<'_>>().unwrap().id, "a");

        // The checksums of what is unknown are still checked.
        assert!(fault_of(Ok(pack.clone())).contains(says));
        bytes[127] ^= 1;
        assert!(fault_of(Pack::from_bytes(bytes)).contains("byte 127"));
    }
}
