//! WAV layouts and encodings that the fixtures lack.

mod common;

use common::wav::{chunk, format_at, riff, sized};
use common::{frames, probe};
use dspack_media::Probe;

/// A `fmt ` chunk at 8 kHz.
fn format(encoding: u16, channels: u16, block_len: u16, bits: u16, extra: &[u16]) -> Vec<u8> {
    format_at(8000, encoding, channels, block_len, bits, extra)
}

fn pcm() -> Vec<u8> {
    format(1, 1, 2, 16, &[])
}

fn data(len: usize) -> Vec<u8> {
    chunk(b"data", &vec![1; len])
}

fn rf64_header(data_size: u64) -> Vec<u8> {
    let ds64 = chunk(b"ds64", &[0, data_size, 0].map(u64::to_le_bytes).concat());
    [sized(b"RF64", u32::MAX, b"WAVE"), ds64, pcm(), sized(b"data", u32::MAX, &[])].concat()
}

#[test]
fn other_chunks_and_their_padding_are_not_counted() {
    let junk = |len| chunk(b"JUNK", &vec![7; len]);
    assert_eq!(frames(&riff(&[junk(3), pcm(), junk(0), junk(101), data(20), junk(50)])), Some(10));
    assert_eq!(frames(&riff(&[format(1, 1, 1, 8, &[]), data(21)])), Some(21));
    assert_eq!(frames(&riff(&[pcm(), data(0), junk(50)])), Some(0));
}

#[test]
fn placeholder_and_excessive_sizes_give_way_to_the_real_length() {
    let sizes = [(0, 0), (8, 0), (36, 0), (u32::MAX, 0), (u32::MAX, u32::MAX), (1036, 1000)];
    for (riff_size, data_size) in sizes {
        let file = [sized(b"RIFF", riff_size, b"WAVE"), pcm(), sized(b"data", data_size, &[1; 41])];
        assert_eq!(frames(&file.concat()), Some(20), "{riff_size}, {data_size}");
    }
}

#[test]
fn lengths_pass_four_gibibytes() {
    let piped = |size| riff(&[pcm(), sized(b"data", size, &[])]);
    let mebibyte = vec![0; 1 << 20];
    for (header, frames) in [
        (piped(u32::MAX), 3 << 30),
        (piped(0x7fff_f000), 3 << 30),
        (rf64_header(0), 3 << 30),
        (rf64_header(u64::MAX), 3 << 30),
        (rf64_header(5 << 30), 5 << 29),
    ] {
        let mut probe = Probe::new();
        probe.feed(&header);
        (0..6 << 10).for_each(|_| probe.feed(&mebibyte));
        assert_eq!(probe.finish().unwrap().audio().unwrap().frames, Some(frames));
    }
}

#[test]
fn rifx_is_big_endian() {
    let file = b"RIFX\0\0\0\x2cWAVEfmt \0\0\0\x10\0\x01\0\x02\0\0\x1f\x40\0\0\x7d\0\0\x04\0\x10\
        data\0\0\0\x08LLRRLLRR";
    assert_eq!(probe(file), Some((8000, 2, Some(2))));
}

#[test]
fn each_encoding_counts_its_own_way() {
    let extensible_adpcm = [22, 4, 0, 0, 0x11, 0, 0, 0x10, 0x80, 0xaa00, 0x3800, 0x719b];
    for (name, format, len, wanted) in [
        ("12-bit", format(1, 2, 4, 12, &[]), 40, Some(10)),
        ("24 bits in 32", format(1, 2, 8, 24, &[]), 48, Some(6)),
        ("wrong block length", format(1, 2, 2, 16, &[]), 40, Some(10)),
        ("double", format(3, 1, 8, 64, &[]), 80, Some(10)),
        ("MS ADPCM", format(2, 1, 256, 4, &[2, 500]), 600, Some(1000)),
        ("IMA ADPCM", format(0x11, 1, 256, 4, &[2, 505]), 600, Some(1515)),
        ("GSM", format(0x31, 1, 65, 0, &[2, 320]), 130, Some(640)),
        ("padded GSM", format(0x31, 1, 65, 0, &[2, 320]), 195, Some(1280)),
        ("NMS ADPCM", format(0x38, 1, 42, 2, &[]), 84, Some(320)),
        ("G.721", format(0x40, 1, 64, 4, &[2, 0]), 120, Some(240)),
        ("MP3", format(0x55, 1, 576, 0, &[]), 600, None),
        ("extensible ADPCM", format(0xfffe, 1, 256, 4, &extensible_adpcm), 512, None),
        ("no block length", format(0x11, 1, 0, 4, &[2, 505]), 600, None),
        ("no depth", format(1, 1, 2, 0, &[]), 600, None),
    ] {
        assert_eq!(frames(&riff(&[format, data(len)])), wanted, "{name}");
    }
}

#[test]
fn unreadable_headers_give_nothing() {
    assert_eq!(probe(&riff(&[pcm()])), None);
    assert_eq!(probe(&riff(&[data(4)])), None);
    assert_eq!(probe(&riff(&[chunk(b"fmt ", &[1; 10]), data(4)])), None);
    assert_eq!(probe(&riff(&[format(1, 0, 2, 16, &[]), data(4)])), None);
    assert_eq!(probe(&chunk(b"RIFF", &[b"AVI ".to_vec(), pcm(), data(4)].concat())), None);
}
