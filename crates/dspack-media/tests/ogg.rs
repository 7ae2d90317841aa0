//! Chained, multiplexed, cut and shifted Ogg streams. Checksums are left unset.

mod common;

use common::{audio, frames, granule, pages, probe};

const CONTINUED: u8 = 1;
const FIRST: u8 = 2;
const LAST: u8 = 4;

// Serial numbers that no fixture uses.
const OPUS: u32 = 1001;
const OTHER: u32 = 1002;

fn page(serial: u32, flags: u8, granule: i64, lacing: &[u8], body: &[u8]) -> Vec<u8> {
    let (granule, serial) = (granule.to_le_bytes(), serial.to_le_bytes());
    [&b"OggS\0"[..], &[flags], &granule, &serial, &[0; 8], &[lacing.len() as u8], lacing, body]
        .concat()
}

fn packet_page(serial: u32, flags: u8, granule: i64, packet: &[u8]) -> Vec<u8> {
    page(serial, flags, granule, &[packet.len() as u8], packet)
}

/// The header pages of a mono Opus stream with a pre-skip of 312.
fn opus_headers(input_rate: u32) -> Vec<u8> {
    let head = [&b"OpusHead\x01\x01\x38\x01"[..], &input_rate.to_le_bytes(), &[0; 3]].concat();
    [packet_page(OPUS, FIRST, 0, &head), packet_page(OPUS, 0, 0, b"OpusTags\0\0\0\0\0\0\0\0")]
        .concat()
}

/// An Opus packet of 960 granules.
const TWENTY_MS: &[u8] = &[0xf8];

#[test]
fn opus_rounds_its_rate_up_and_its_frames_down() {
    for (input_rate, rate, frames) in [
        (0, 8000, 107),
        (8001, 12_000, 161),
        (16_000, 16_000, 215),
        (22_050, 24_000, 323),
        (32_000, 48_000, 647),
        (96_000, 48_000, 647),
    ] {
        let file = [opus_headers(input_rate), packet_page(OPUS, LAST, 959, TWENTY_MS)].concat();
        assert_eq!(probe(&file), Some((rate, 1, Some(frames))));
    }
}

#[test]
fn a_stream_need_not_start_at_zero() {
    for (name, wanted) in [
        ("48000_stereo.ogg", 20_976),
        ("edge_flac_in.ogg", 6992),
        // These hold one page of audio, whose granule position trims the last packet. Once moved,
        // it reads as a later start instead, so the packets count in full.
        ("8000_mono.ogg", 3584),
        ("8000_mono.opus", (23 * 960 - 312) / 6),
    ] {
        let mut pages = pages(&audio(name));
        for page in pages.iter_mut().filter(|page| granule(page) > 0) {
            let moved = granule(page) + 1_000_003;
            page[6..14].copy_from_slice(&moved.to_le_bytes());
        }
        assert_eq!(frames(&pages.concat()), Some(wanted), "{name}");
    }
}

#[test]
fn packets_span_pages() {
    let opening = page(OPUS, 0, -1, &[255], &[0xf8; 255]);
    let closing = page(OPUS, CONTINUED, 50_000, &[0, 1], TWENTY_MS);
    let whole = [opus_headers(48_000), opening, closing];
    assert_eq!(frames(&whole.concat()), Some(2 * 960 - 312));

    let joined_late = [opus_headers(48_000), page(OPUS, CONTINUED, 50_000, &[1, 1], &[0xf8; 2])];
    assert_eq!(frames(&joined_late.concat()), Some(960 - 312));
}

#[test]
fn truncation_counts_whole_pages() {
    let file = audio("48000_stereo.ogg");
    let (mut end, mut wanted) = (0, None);
    for (index, page) in pages(&file).iter().enumerate() {
        end += page.len();
        assert_eq!(probe(&file[..end - 1]), wanted);
        // The headers take two pages.
        wanted = (index > 0).then_some((48_000, 2, Some(granule(page) as u64)));
        assert_eq!(probe(&file[..end]), wanted);
    }
    assert_eq!(wanted, Some((48_000, 2, Some(20_976))));
}

#[test]
fn chains_add_up_across_codecs_and_repeated_serial_numbers() {
    let links = ["16000_mono.ogg", "16000_mono.ogg", "16000_mono.opus", "edge_flac_in.ogg"];
    assert_eq!(probe(&links.map(audio).concat()), Some((16_000, 1, Some(4 * 6992))));
}

#[test]
fn chains_that_change_rate_or_channels_have_no_length() {
    for other in ["8000_mono.ogg", "16000_stereo.ogg"] {
        let file = ["16000_mono.ogg", other, "16000_mono.ogg"].map(audio).concat();
        assert_eq!(probe(&file), Some((16_000, 1, None)));
    }
}

#[test]
fn chains_with_an_unknown_codec_have_no_length() {
    let speex =
        [packet_page(OTHER, FIRST, 0, b"Speex   "), packet_page(OTHER, LAST, 160, b"x")].concat();
    let vorbis = audio("8000_mono.ogg");
    assert_eq!(probe(&speex), None);
    assert_eq!(probe(&[&vorbis[..], &speex].concat()), Some((8000, 1, None)));
    assert_eq!(probe(&[&speex[..], &vorbis].concat()), Some((8000, 1, None)));
}

#[test]
fn a_link_cut_off_in_its_headers_adds_nothing() {
    let link = audio("8000_mono.ogg");
    for len in [10, 40, 58, 200] {
        assert_eq!(frames(&[&link[..], &link[..len]].concat()), Some(3496), "{len}");
    }
}

#[test]
fn bytes_outside_pages_are_ignored() {
    let link = audio("8000_mono.ogg");
    for junk in [&b"O"[..], b"OggS", b"TAG Ogg OggS Oh", &[0; 500], &[b'O'; 500]] {
        assert_eq!(frames(&[&link[..], junk].concat()), Some(3496));
        assert_eq!(frames(&[&link[..], junk, &link].concat()), Some(2 * 3496));
    }
}

#[test]
fn pages_after_the_last_are_ignored() {
    let last = packet_page(OPUS, LAST, 960, TWENTY_MS);
    let file = [opus_headers(48_000), last, packet_page(OPUS, 0, 1920, TWENTY_MS)];
    assert_eq!(frames(&file.concat()), Some(960 - 312));
}

#[test]
fn the_first_audio_stream_of_a_multiplex_is_measured() {
    let (vorbis, opus) = (pages(&audio("48000_stereo.ogg")), pages(&opus_headers(8000)));
    let mut file =
        [&packet_page(OTHER, FIRST, 0, b"\x80theora")[..], &vorbis[0], &opus[0]].concat();
    file.extend(&opus[1]);
    for page in &vorbis[1..] {
        file.extend(page);
        file.extend(packet_page(OTHER, 0, 1 << 40, b"video"));
        file.extend(packet_page(OPUS, 0, 1 << 30, TWENTY_MS));
    }
    assert_eq!(probe(&file), Some((48_000, 2, Some(20_976))));
    assert_eq!(frames(&file.repeat(2)), Some(2 * 20_976));
}

#[test]
fn packets_count_where_positions_jump() {
    let info = |granules: [i64; 3]| {
        let flags = [0, 0, LAST].into_iter().zip(granules);
        let pages: Vec<_> =
            flags.map(|(flags, at)| packet_page(OPUS, flags, at, TWENTY_MS)).collect();
        let audio = common::info(&[opus_headers(48_000), pages.concat()].concat()).unwrap().audio();
        audio.map(|it| (it.frames.unwrap() + 312, it.is_unseekable)).unwrap()
    };
    assert_eq!(info([960, 1920, 2800]), (2800, false));
    assert_eq!(info([960, 51_920, 52_800]), (2800, true));
    assert_eq!(info([960, 1000, 1880]), (2800, true));
    assert_eq!(info([960, 1920, i64::MAX]), (2880, true));
}

#[test]
fn a_chain_that_repeats_a_serial_number_is_unseekable() {
    let is_unseekable = |file: &[u8]| common::info(file).unwrap().audio().unwrap().is_unseekable;
    let link = audio("8000_mono.ogg");
    assert_eq!((is_unseekable(&link), is_unseekable(&link.repeat(2))), (false, true));
}
